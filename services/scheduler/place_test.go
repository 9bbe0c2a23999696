package scheduler

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/seats"
)

func (r *rig) entries(ref events.Ref) (types []string) {
	for _, e := range r.load(ref).Log {
		types = append(types, e.Type)
	}
	return types
}

func (r *rig) awaitEmptyQueue() {
	r.t.Helper()
	r.eventually("an empty queue", func() bool {
		empty, err := fleet.Empty(r.t.Context(), r.bus)
		return empty && err == nil
	})
}

func TestAJobThatCanStartAtOnceIsWrittenToNoLane(t *testing.T) {
	r := newRig(t, 1)
	// Until the dispatcher listens, a turn goes to its queue.
	unknown := work.Item{Job: events.Ref{Tenant: "a", ID: events.NewID()}, Phase: events.PhaseExecute}
	hand(r, unknown.Subject(), unknown)
	r.executor("cpu", 1)
	ref := r.submit("a")
	r.next()
	assert.Equal(t, []string{"submitted", "assigned"}, r.entries(ref))
	for stream, want := range map[bus.Stream]uint64{bus.Work: 0, bus.Settings: 0} {
		written, err := r.bus.End(t.Context(), stream)
		require.NoError(t, err)
		assert.Equal(t, want, written, stream)
	}
}

func TestTenantsTakeTurnsAndEachKeepsItsOrder(t *testing.T) {
	r := newRig(t, 3)
	var backlog []events.Ref
	for range 30 {
		backlog = append(backlog, r.queue(events.ReasonNoExecutor, "a"))
	}
	r.executor("cpu", 1)
	running := r.next()
	late := r.queue(events.ReasonExecutorsBusy, "b")

	order := []events.Ref{running.job}
	for len(order) <= len(backlog) {
		running.end()
		running = r.next()
		order = append(order, running.job)
	}
	assert.Equal(t, slices.Insert(backlog, 1, late), order)
	r.awaitEmptyQueue()
}

func TestAJobWaitsOnlyForWhatItNeeds(t *testing.T) {
	r := newRig(t, 2)
	r.executor("cpu", 1)
	special := r.queue(events.ReasonNoMatchingExecutor, "a", "gpu")
	first := r.submit("a")
	assert.Equal(t, first, r.next().job, "the job before it blocks nothing")
	second := r.queue(events.ReasonExecutorsBusy, "a")

	r.executor("gpu", 1)
	running := r.next()
	assert.Equal(t, special, running.job)
	running.end()
	running = r.next()
	assert.Equal(t, second, running.job)
	assert.Equal(t, "gpu", running.pool, "it is not tied to the pool that was busy")
}

func TestTheLimitHoldsAcrossPoolsAndSchedulers(t *testing.T) {
	const jobs, limit = 30, 3
	r := newRig(t, 3)
	for i := range jobs {
		r.submit("three", []string{"gpu"}[:i%2]...)
	}
	for _, pool := range []string{"cpu", "cpu", "gpu", "gpu"} {
		r.executor(pool, 4)
	}
	running := []started{r.next(), r.next(), r.next()}
	other := r.submit("a")
	assert.Equal(t, other, r.next().job, "another tenant is not held up")
	r.queue(events.ReasonTenantLimit, "three")
	for range jobs - limit + 1 {
		running[0].end() // the job now waits for its signal, which takes no seat
		running = append(running[1:], r.next())
	}

	// The log's own order shows how many were held at once.
	held, most := map[string]bool{}, 0
	for after := uint64(0); ; {
		msg, err := r.bus.Next(t.Context(), bus.JobLog, events.Ref{Tenant: "three", ID: "*"}.LogSubject(), after)
		require.NoError(t, err)
		if msg == nil {
			break
		}
		entry, err := events.Decode[events.Entry](msg.Data)
		require.NoError(t, err)
		if delete(held, msg.Subject); entry.Position.Assignment != nil {
			held[msg.Subject] = true
		}
		most, after = max(most, len(held)), msg.Sequence
	}
	assert.Equal(t, limit, most)
}

func TestAClaimThatNobodyOfferedIsHeldToTheLimitAndToADrain(t *testing.T) {
	r := newRig(t, 1)
	e := r.executor("cpu", 1)
	r.submit("one")
	r.next()
	limited, free := r.queue(events.ReasonTenantLimit, "one"), r.queue(events.ReasonExecutorsBusy, "a")
	name := e.announce(0).Executor
	claim := work.Report{Turn: 1, Claim: &events.Attempt{Executor: name, Driver: "native"}}
	assert.Nil(t, e.report(limited, claim))

	require.NoError(t, fleet.Drain(t.Context(), r.bus, events.Executor{Name: name}))
	assert.Nil(t, e.report(free, claim))
	r.awaitReason(free, events.ReasonExecutorsDraining)
	require.NoError(t, fleet.Resume(t.Context(), r.bus, name))
	assert.NotNil(t, e.report(free, claim))
}

func TestAJobThatItsExecutorHasLetGoIsAssignedAgain(t *testing.T) {
	r := newRig(t, 1)
	e := r.executor("cpu", 2)
	e.mu.Lock()
	e.lease.Jobs, e.lease.Clustered = &[]string{}, false
	e.mu.Unlock()
	ref := r.submit("a")
	assert.Equal(t, ref, r.next().job)
	assert.Equal(t, ref, r.next().job)
	assert.Equal(t, 2, r.load(ref).Attempt.Epoch)
}

func TestSeatsThatACrashLeftTakenAreFreed(t *testing.T) {
	r := newRig(t, 2)
	// One scheduler died after it logged a release, and another before it logged an assignment.
	released, abandoned := r.queue(events.ReasonNoExecutor, "three"), r.queue(events.ReasonNoExecutor, "three", "gpu")
	r.ask(released, events.Request{Cancel: &events.Cancel{}})
	r.executor("cpu", 4)
	r.awaitReason(abandoned, events.ReasonNoMatchingExecutor)
	longAgo := time.Now().Add(-time.Hour)
	_, err := bus.Publish(t.Context(), r.bus, "triplane.setting.seats.three", seats.Table{
		released.ID: {Revision: 1, Since: longAgo}, abandoned.ID: {Revision: r.load(abandoned).Revision(), Since: longAgo}, events.NewID(): {Revision: 1},
	})
	require.NoError(t, err)

	for range 3 {
		ref := r.submit("three")
		assert.Equal(t, ref, r.next().job)
	}
	assert.Contains(t, r.entries(abandoned), "claim_abandoned")
}

func TestARunningJobWithNoSeatGetsOne(t *testing.T) {
	r := newRig(t, 0)
	stop := r.run(&config.Config{Pools: r.config.Pools}) // with no limits yet
	r.executor("cpu", 2)
	ref := r.submit("one")
	r.next()
	stop()
	taken, err := seats.Taken(t.Context(), r.bus, "one")
	require.NoError(t, err)
	require.Empty(t, taken)

	r.run(r.config)
	require.NoError(t, r.bus.SetTimer(t.Context(), ref, time.Now()))
	r.eventually("a seat", func() bool {
		taken, err := seats.Taken(t.Context(), r.bus, "one")
		return err == nil && len(taken) == 1
	})
	r.queue(events.ReasonTenantLimit, "one")
}

func TestALostTicketIsReplacedAndACancelledOneRemoved(t *testing.T) {
	r := newRig(t, 1)
	ref := r.queue(events.ReasonNoExecutor, "a")
	lost := ticketOf(r.load(ref))
	require.NoError(t, lost.Discard(t.Context(), r.bus))
	require.NoError(t, r.bus.SetTimer(t.Context(), ref, time.Now()))
	r.eventually("a new ticket", func() bool { place := r.load(ref).Place; return place != nil && place.Ticket != lost.Number })
	assert.Equal(t, []string{"submitted", "queued", "unqueued", "queued"}, r.entries(ref))

	r.ask(ref, events.Request{Cancel: &events.Cancel{}})
	empty, err := fleet.Empty(t.Context(), r.bus)
	require.NoError(t, err)
	assert.True(t, empty)
}

func TestAnExecutorThatAnswersNoOfferIsPassedOver(t *testing.T) {
	r := newRig(t, 1)
	killed := r.executor("cpu", 1).announce(0)
	killed.Executor, killed.Room.Free = "killed", 9
	require.NoError(t, fleet.Renew(t.Context(), r.bus, killed))
	fleet.Tell(r.bus, fleet.News{})
	ref := r.submit("a")
	r.next()
	assert.Equal(t, []string{"submitted", "assigned"}, r.entries(ref))
}

func TestAnExecutorCannotReportASeal(t *testing.T) {
	r := newRig(t, 1)
	ref := r.submit("a")
	r.ask(ref, events.Request{Cancel: &events.Cancel{}})
	forged := work.Report{Turn: r.load(ref).Turn, Seal: &events.Seal{}}
	require.ErrorContains(t, refusal(r, bus.ProgressSubject(ref), forged), "dead letter")
	assert.Equal(t, events.PhaseSeal, r.load(ref).Phase)
}
