package scheduler

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

// doomed is a scheduler of one job, which a test takes through part of an event's handling and then drops.
type doomed struct {
	*rig
	*scheduler
	ref events.Ref
}

func newDoomed(t *testing.T) doomed {
	r := newRig(t, 0)
	return doomed{r, newScheduler(r.bus, r.config, r.files), events.Ref{Tenant: "a", ID: events.NewID()}}
}

// log appends for an event, and publishes nothing.
func (d doomed) log(event machine.Event) joblog.Head {
	d.t.Helper()
	event.Time = time.Now().Round(0)
	before, after, _, err := d.record(d.t.Context(), d.ref, d.sentFor(d.ref), event)
	require.NoError(d.t, err)
	require.Greater(d.t, after.Revision(), before.Revision())
	return after
}

func (d doomed) submitWaiting() joblog.Head {
	spec := contract.Job{Steps: []contract.Step{{Name: "wait", WaitFor: "go"}}}.WithDefaults()
	return d.log(machine.Event{Request: &events.Request{ID: "1", Submit: &events.Submission{Job: spec}}})
}

func (d doomed) signal() joblog.Head {
	return d.log(machine.Event{Request: &events.Request{ID: "2", Signal: &events.Signal{Name: "go"}}})
}

// finishing logs the reports that take a signalled job to its end, and calls each with the job after it.
func (d doomed) finishing(head joblog.Head, each func(joblog.Head, machine.Event)) {
	for _, report := range []work.Report{{Seal: &events.Seal{}}, {Cleanup: &events.Cleanup{}}, {Receipt: &events.Blob{}}} {
		report.Turn = head.Turn
		event := machine.Event{Report: &report}
		head = d.log(event)
		each(head, event)
	}
}

func (d doomed) replace() { d.run(d.rig.config) }

func (d doomed) published() (status events.Status) {
	d.t.Helper()
	msg, err := d.rig.bus.Last(d.t.Context(), bus.Statuses, d.ref.StatusSubject())
	require.NoError(d.t, err)
	if msg != nil {
		require.NoError(d.t, json.Unmarshal(msg.Data, &status))
	}
	return status
}

func TestASubmissionThatWasOnlyLoggedIsTakenUp(t *testing.T) {
	d := newDoomed(t)
	d.submitWaiting()
	d.replace()
	d.eventually("its status", func() bool { return d.published().State == events.Waiting })
}

func TestAnEndThatWasOnlyLoggedIsPublished(t *testing.T) {
	d := newDoomed(t)
	d.submitWaiting()
	d.finishing(d.signal(), func(joblog.Head, machine.Event) {})
	d.replace()
	d.eventually("the final status", func() bool { return d.published().State == events.Succeeded })
}

// Another scheduler may have had that timer already, and then the next is a day away.
func TestAWaitDoesNotEndOnTheStrengthOfATimerThatIsAboutToFire(t *testing.T) {
	d := newDoomed(t)
	d.submitWaiting()
	require.NoError(t, d.rig.bus.Purge(t.Context(), bus.Timers, "triplane.timer.>"))
	d.sentFor(d.ref).timer = time.Now().Add(500 * time.Millisecond)
	head := d.signal()

	d.replace()
	var queued *jetstream.RawStreamMsg
	d.eventually("its next turn", func() bool {
		queued, _ = d.rig.bus.Last(t.Context(), bus.Work, "triplane.work.>")
		return queued != nil
	})
	assert.Equal(t, work.Item{Job: d.ref, Phase: events.PhaseSeal, Turn: head.Turn}.Subject(), queued.Subject)
}

func TestAStatusMayBePutOffButNotTheLast(t *testing.T) {
	d := newDoomed(t)
	d.submitWaiting()
	signalled := d.signal()
	require.NoError(t, d.announce(t.Context(), signalled, machine.Event{}))
	d.finishing(signalled, func(head joblog.Head, event machine.Event) {
		require.NoError(t, d.announce(t.Context(), head, event))
		if head.Phase == events.PhaseReceipt {
			d.chores.Wait()
			assert.Equal(t, head.Revision(), d.published().Revision, "what was put off comes without another event")
		}
	})
	assert.Equal(t, events.Succeeded, d.published().State)

	other := newScheduler(d.rig.bus, d.rig.config, nil)
	require.NoError(t, other.announce(t.Context(), signalled, machine.Event{}))
	assert.Equal(t, events.Succeeded, d.published().State, "a scheduler that is behind replaces nothing")
}

func TestAChoreThatPanicsLeavesTheSchedulerRunning(t *testing.T) {
	d := newDoomed(t)
	d.chore(t.Context(), d.ref, func() error {
		_, unlock := d.lock(d.ref)
		defer unlock()
		panic("one job's fault")
	})
	d.chores.Wait()
	assert.Equal(t, events.Waiting, d.submitWaiting().State())
}
