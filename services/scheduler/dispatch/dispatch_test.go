package dispatch

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
	"github.com/triplane-run/triplane/services/scheduler/seats"
)

// bench is a dispatcher with one executor, in us. It stands in for the logs, so that a read of one can hang.
type bench struct {
	*Dispatcher
	t       *testing.T
	queued  map[events.Ref]job.Job
	hanging chan events.Ref
	offered chan events.Ref
}

func newBench(t *testing.T) *bench {
	t.Parallel()
	b := &bench{t: t, queued: map[events.Ref]job.Job{}, hanging: make(chan events.Ref, 1), offered: make(chan events.Ref, 10)}
	b.Dispatcher = New(bustest.Start(t).Connect(), &config.Config{
		Pools:   map[string]config.Pool{"eu": {Region: "eu"}, "us": {Region: "us"}},
		Tenants: map[string]config.Tenant{"one": {Limits: config.Limits{RunningJobs: 1}}},
	}, b)
	require.NoError(t, fleet.Renew(t.Context(), b.bus, fleet.Lease{
		Executor: "e", Pool: "us", Region: "us", Clustered: true, Room: fleet.Room{Free: 1, Serial: 1},
		Drivers: []fleet.Profile{{Driver: "native", Isolation: contract.Namespace, ImagePaths: []string{"/opt/tool"}}},
	}))
	require.NoError(t, bus.Serve(b.bus, fleet.OfferSubject("e"), func(item work.Item) fleet.Reply {
		b.offered <- item.Job
		return fleet.Reply{Claimed: true, Taken: true}
	}))
	return b
}

func (b *bench) Load(ctx context.Context, ref events.Ref) (job.Job, error) {
	j, queued := b.queued[ref]
	if !queued {
		b.hanging <- ref
		<-ctx.Done()
	}
	return j, ctx.Err()
}

func (b *bench) Survey(ctx context.Context, ref events.Ref, _ machine.Survey) (job.Job, error) {
	return b.Load(ctx, ref)
}

func (b *bench) queue(tenant string, failover *events.Failover, write ...string) events.Ref {
	terms := contract.ExecutionPlane{Filesystem: contract.Filesystem{Write: write}}
	s := &events.Submission{Job: contract.Job{Contract: &contract.Contract{Execution: terms}}.WithDefaults()}
	if failover != nil {
		s.Region, s.Failover = failover.From, []string{failover.To}
	}
	entry := &events.Entry{Revision: 1, Request: &events.Request{Submit: s}, Position: events.Position{Phase: events.PhaseExecute, Turn: 1, Failover: failover}}
	ref := events.Ref{Tenant: tenant, ID: events.NewID()}
	b.queued[ref] = job.Job{Ref: ref}.With(entry)
	_, err := bus.Publish(b.t.Context(), b.bus, ref.LogSubject(), entry)
	require.NoError(b.t, err)
	_, err = fleet.Enqueue(b.t.Context(), b.bus, fleet.Ticket{Job: ref, Turn: 1, Needs: placement.NeedsOf(s)})
	require.NoError(b.t, err)
	return ref
}

func (b *bench) nextOffer() events.Ref {
	require.NoError(b.t, b.round(b.t.Context()))
	return bustest.Receive(b.t, b.offered)
}

func TestAJobThatHasFailedOverIsOfferedWhileItsRegionIsSilentAndNotDown(t *testing.T) {
	b := newBench(t)
	ref := b.queue("a", &events.Failover{From: "eu", To: "us"})
	assert.Equal(t, ref, b.nextOffer())
}

func TestAJobThatWritesInTheImageHoldsUpNoneOfItsLane(t *testing.T) {
	b := newBench(t)
	b.queue("a", nil, "/opt/tool/cache")
	ref := b.queue("a", nil, "/opt/cache")
	assert.Equal(t, ref, b.nextOffer())
}

func TestALongRunOfMisfitsHoldsUpNoJobBehindIt(t *testing.T) {
	b := newBench(t)
	for range maxMisfits + 1 {
		b.queue("a", nil, "/opt/tool/cache")
	}
	ref := b.queue("a", nil, "/opt/cache")
	require.NoError(t, b.round(t.Context()))
	require.Empty(t, b.offered)
	require.Len(t, b.kicks, 1, "the next round is not left to the heartbeat")
	assert.Equal(t, ref, b.nextOffer())
}

func TestAJobGetsTheWeakestDriverThatHasRoom(t *testing.T) {
	b := newBench(t)
	bounded := func(name string, class contract.Isolation) fleet.Profile {
		return fleet.Profile{Driver: name, Isolation: class, Capabilities: events.Capabilities{
			Features: []events.Feature{events.FeatureHostImage}, NetworkModes: []events.NetworkMode{events.NetworkNone}, Concurrency: 1,
		}}
	}
	require.NoError(t, fleet.Renew(t.Context(), b.bus, fleet.Lease{Executor: "e", Ended: true}))
	require.NoError(t, fleet.Renew(t.Context(), b.bus, fleet.Lease{
		Executor: "f", Pool: "us", Region: "us", Clustered: true, Drivers: []fleet.Profile{bounded("gvisor", contract.GVisor), bounded("microvm", contract.MicroVM)},
		Room: fleet.Room{Free: 9, Drivers: map[string]int{"gvisor": 1, "microvm": 1}, Serial: 1},
	}))
	offers := make(chan work.Item, 3)
	require.NoError(t, bus.Serve(b.bus, fleet.OfferSubject("f"), func(item work.Item) fleet.Reply {
		offers <- item
		return fleet.Reply{Claimed: true, Taken: true}
	}))
	first, second := b.queue("a", nil), b.queue("a", nil)
	b.queue("a", nil)
	require.NoError(t, b.round(t.Context()))
	close(offers)
	got := map[events.Ref]string{}
	for item := range offers {
		got[item.Job] = item.Driver
	}
	assert.Equal(t, map[events.Ref]string{first: "gvisor", second: "microvm"}, got)
}

func TestNoRoundWaitsForAnAudit(t *testing.T) {
	b := newBench(t)
	seated := events.Ref{Tenant: "one", ID: events.NewID()}
	_, err := seats.Take(t.Context(), b.bus, seated, 1, 1)
	require.NoError(t, err)
	b.queue("one", nil)
	other := b.queue("a", nil)
	bustest.Go(t, func(ctx context.Context) error { b.audits(ctx); return nil })
	assert.Equal(t, other, b.nextOffer())
	assert.Equal(t, seated, bustest.Receive(t, b.hanging))
	require.NoError(t, b.round(t.Context()))
}
