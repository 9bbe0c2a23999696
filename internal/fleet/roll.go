package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/events"
)

// remembered is how long the stream keeps a lease. Nothing is known of who was heard before that.
const remembered = time.Minute

// Roll is all that was stored about executors at one moment.
type Roll struct {
	Time time.Time
	// Leases includes those that lapsed or ended lately, and has the latest last.
	Leases []Lease
	// Drained is by host.
	Drained map[string]events.Executor
}

// Call reads the roll.
func Call(ctx context.Context, b *bus.Bus) (r Roll, err error) {
	r.Time = time.Now()
	if r.Leases, err = stored(ctx, b); err == nil {
		r.Drained, err = drains(ctx, b)
	}
	return r, err
}

// Fleet is the roll as placement needs it.
func (r Roll) Fleet(c *config.Config) placement.Fleet {
	var f placement.Fleet
	for _, l := range r.Leases {
		if l.holds(r.Time) && l.fits(c) {
			_, drained := r.Drained[l.Host]
			e := l.Placed()
			e.Rates, e.Draining = c.AllPools()[l.Pool].Rates, e.Draining || drained
			f.Executors = append(f.Executors, e)
		}
	}
	for _, region := range c.Regions() {
		if r.down(c, region) {
			f.Down = append(f.Down, region)
		}
	}
	return f
}

// down takes a region's silence for its own fault only if an executor elsewhere was heard all the while.
// So the answer is the same for a scheduler that has just started, and an outage of NATS does not count.
func (r Roll) down(c *config.Config, region string) bool {
	var (
		heard   time.Time
		silence time.Duration
	)
	for _, l := range r.Leases {
		if l.Region == region {
			if l.holds(r.Time) {
				return false
			}
			heard = l.Renewed
		}
	}
	for _, pool := range c.AllPools() {
		if pool.Region == region {
			silence = max(silence, pool.Silence())
		}
	}
	return slices.ContainsFunc(r.Leases, func(witness Lease) bool {
		from := slices.MaxFunc([]time.Time{heard, witness.Steady, witness.Renewed.Add(-remembered)}, time.Time.Compare)
		// A renewal that waited out an outage in its sender's buffer is stored long after it was sent.
		to := slices.MinFunc([]time.Time{witness.Sent, witness.Renewed}, time.Time.Compare)
		return !witness.Steady.IsZero() && to.Sub(from) >= silence
	})
}

// List is the roll as callers see it: each host once, by region, pool and name.
func (r Roll) List(c *config.Config) []events.Executor {
	hosts := map[string]events.Executor{}
	for host, e := range r.Drained {
		hosts[host] = events.Executor{Name: host, State: events.ExecutorOffline, Pool: e.Pool, Region: e.Region, Tags: []string{}, Drivers: []events.Driver{}}
	}
	for _, l := range r.Leases {
		if l.holds(r.Time) {
			e := describe(l, r.state(c, l))
			hosts[e.Name] = e
		}
	}
	list := slices.AppendSeq([]events.Executor{}, maps.Values(hosts))
	slices.SortFunc(list, func(a, b events.Executor) int {
		return cmp.Or(cmp.Compare(a.Region, b.Region), cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Name, b.Name))
	})
	return list
}

func (r Roll) state(c *config.Config, l Lease) events.ExecutorState {
	switch _, drained := r.Drained[l.Host]; {
	case l.Leaving:
		return events.ExecutorStopping
	case drained && l.Room.Free < l.Slots:
		return events.ExecutorDraining
	case drained:
		return events.ExecutorDrained
	case !l.fits(c):
		return events.ExecutorMismatched
	default:
		return events.ExecutorReady
	}
}

func describe(l Lease, state events.ExecutorState) events.Executor {
	e := events.Executor{
		Name: cmp.Or(l.Host, l.Executor), Process: l.Executor, State: state, Pool: l.Pool, Region: l.Region, Tags: append([]string{}, l.Tags...),
		Drivers: []events.Driver{}, Absent: l.Absent, Slots: l.Slots, FreeSlots: l.Room.Free, SeenAt: l.Renewed.UTC(),
	}
	for _, p := range l.Drivers {
		e.Drivers = append(e.Drivers, p.Describe())
	}
	return e
}
