package fleet

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func enqueue(t testing.TB, b *bus.Bus, tenant string, needs placement.Needs) Ticket {
	t.Helper()
	ticket := Ticket{Job: events.Ref{Tenant: tenant, ID: events.NewID()}, Turn: 1, Needs: needs}
	var err error
	ticket.Number, err = Enqueue(t.Context(), b, ticket)
	require.NoError(t, err)
	return ticket
}

func TestDepthsCountAJobForEachPoolThatCouldRunIt(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t).Connect()
	first := enqueue(t, b, "a", placement.Needs{})
	enqueue(t, b, "a", placement.Needs{})
	enqueue(t, b, "a", placement.Needs{Tags: []string{"node"}})
	enqueue(t, b, "b", placement.Needs{Region: "us", Failover: []string{"eu"}})
	enqueue(t, b, "b", placement.Needs{Region: "closed"})
	depths := func() []Depth {
		depths, err := Depths(t.Context(), b, twoRegions, placement.Fleet{})
		require.NoError(t, err)
		return depths
	}
	assert.Equal(t, []Depth{{"", "b", 1}, {"eu", "a", 3}, {"us", "a", 2}, {"us", "b", 1}}, depths())

	impostor := first
	impostor.Number++
	for _, ticket := range []Ticket{first, first, impostor} {
		require.NoError(t, ticket.Discard(t.Context(), b))
	}
	assert.Equal(t, []Depth{{"", "b", 1}, {"eu", "a", 2}, {"us", "a", 1}, {"us", "b", 1}}, depths())
}

func TestDepthsFollowAFailover(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t).Connect()
	ticket := enqueue(t, b, "a", placement.Needs{Region: "eu", Failover: []string{"us"}, Terms: placement.Terms{Isolation: contract.Namespace}})
	pools := func(f placement.Fleet) (names []string) {
		depths, err := Depths(t.Context(), b, twoRegions, f)
		require.NoError(t, err)
		for _, d := range depths {
			names = append(names, d.Pool)
		}
		return names
	}
	us := []placement.Executor{{Region: "us", Drivers: []Profile{{Isolation: contract.Namespace}}}}
	assert.Equal(t, []string{"eu"}, pools(placement.Fleet{Executors: us}))
	assert.Equal(t, []string{"us"}, pools(placement.Fleet{Executors: us, Down: []string{"eu"}}))
	assert.Equal(t, []string{"eu", "us"}, pools(placement.Fleet{Down: []string{"eu"}}))

	_, err := bus.Publish(t.Context(), b, ticket.Job.LogSubject(), events.Entry{Position: events.Position{Failover: &events.Failover{From: "eu", To: "us"}}})
	require.NoError(t, err)
	assert.Equal(t, []string{"us"}, pools(placement.Fleet{Executors: us}), "it has failed over, and eu is still silent")
}

func TestWhatEarlierReleasesStoredIsStillPlaced(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t).Connect()
	type needs struct {
		Terms contract.ExecutionPlane `json:"terms"`
	}
	lane := Lane(lanePrefix + "a.0123")
	_, err := bus.Publish(t.Context(), b, string(lane), struct {
		Job   events.Ref `json:"job"`
		Needs needs      `json:"needs"`
	}{events.Ref{Tenant: "a", ID: events.NewID()}, needs{contract.ExecutionPlane{
		Isolation: contract.Namespace, Image: contract.HostImage, Resources: contract.Resources{Memory: 1}, Filesystem: contract.Filesystem{Write: []string{"/tmp"}},
	}}})
	require.NoError(t, err)
	require.NoError(t, Renew(t.Context(), b, Lease{Executor: "old", Pool: "eu", Region: "eu", Drivers: []Profile{{Driver: "native", Isolation: contract.Namespace}}}))

	ticket, err := lane.Next(t.Context(), b, 0)
	require.NotNil(t, ticket, err)
	assert.Equal(t, placement.Terms{
		Isolation: contract.Namespace, Resources: contract.Resources{Memory: 1}, Filesystem: contract.Filesystem{Write: []string{"/tmp"}},
	}, ticket.Needs.Terms)
	roll, err := Call(t.Context(), b)
	require.NoError(t, err)
	f := roll.Fleet(twoRegions)
	assert.Len(t, f.Route(ticket.Needs).Executors, 1)

	job := contract.Job{}.WithDefaults()
	assert.Len(t, f.Route(placement.NeedsOf(&events.Submission{Job: job})).Executors, 1)
	job.Contract.Execution.Commands = []string{"git"}
	assert.Contains(t, f.Route(placement.NeedsOf(&events.Submission{Job: job})).Message, "its executor is of an earlier release")
}

// BenchmarkQueue is all that the queue does for one job, behind so many others.
func BenchmarkQueue(b *testing.B) {
	for _, backlog := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(backlog), func(b *testing.B) {
			ctx, conn := b.Context(), bustest.Start(b).Connect()
			for i := range backlog {
				enqueue(b, conn, fmt.Sprint("t", i%2), placement.Needs{})
			}
			// The other tenant's lane stands still, as one does that no executor suits.
			lane := Lane(lanePrefix + "t1." + placement.Needs{}.Key())
			for b.Loop() {
				empty, err := Empty(ctx, conn)
				require.False(b, empty, err)
				enqueue(b, conn, "t1", placement.Needs{})
				lanes, err := Lanes(ctx, conn)
				require.Equal(b, backlog/2+1, lanes[lane], err)
				first, err := lane.Next(ctx, conn, 0)
				require.NoError(b, err)
				require.NoError(b, first.Discard(ctx, conn))
			}
		})
	}
}
