package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/events"
)

// No consumer reads these subjects. A ticket stays until a scheduler discards it.
const lanePrefix = "triplane.work.queued."

// Lane is the subject of one tenant's queued jobs that have the same key of needs. So whoever does not
// suit the lane can take none of them, and the server can count and find them without looking at each.
type Lane string

// Tenant owns the lane's jobs.
func (l Lane) Tenant() string {
	tenant, _, _ := strings.Cut(strings.TrimPrefix(string(l), lanePrefix), ".")
	return tenant
}

// Ticket stands in a lane for one turn of a job. The job's log is the truth: a ticket may be stale, or there twice.
type Ticket struct {
	Job   events.Ref      `json:"job"`
	Turn  int             `json:"turn"`
	Needs placement.Needs `json:"needs"`
	// Number is its sequence, and orders tickets across lanes.
	Number uint64 `json:"-"`
}

// Enqueue puts a ticket at the end of its lane, and returns its number.
func Enqueue(ctx context.Context, b *bus.Bus, t Ticket) (uint64, error) {
	return bus.Publish(ctx, b, lanePrefix+t.Job.Tenant+"."+t.Needs.Key(), t)
}

// Lanes returns the length of each lane that is not empty.
func Lanes(ctx context.Context, b *bus.Bus) (map[Lane]int, error) {
	counts, err := b.Tally(ctx, bus.Work, lanePrefix+"*.*")
	lanes := map[Lane]int{}
	for subject, count := range counts {
		lanes[Lane(subject)] = int(count)
	}
	return lanes, err
}

// Empty reports whether no job is in any lane.
func Empty(ctx context.Context, b *bus.Bus) (bool, error) {
	msg, err := b.Next(ctx, bus.Work, lanePrefix+"*.*", 0)
	return msg == nil, err
}

// Next returns the first ticket after a number, or nil. It passes over what is no ticket.
func (l Lane) Next(ctx context.Context, b *bus.Bus, after uint64) (next *Ticket, err error) {
	err = b.Each(ctx, bus.Work, string(l), after, func(msg *jetstream.RawStreamMsg) bool {
		next = ticketIn(msg)
		return next == nil
	})
	return next, err
}

func ticketIn(msg *jetstream.RawStreamMsg) *Ticket {
	if msg == nil || !strings.HasPrefix(msg.Subject, lanePrefix) {
		return nil
	}
	t, err := events.Decode[Ticket](msg.Data)
	if err != nil || t.Job.Tenant != Lane(msg.Subject).Tenant() || !events.ValidID(t.Job.ID) {
		return nil
	}
	t.Number = msg.Sequence
	return &t
}

// LaneNeeds returns what the lane needs while this ticket is its first. It reads the job's log only if a failover
// there could change the route.
func (t Ticket) LaneNeeds(ctx context.Context, b *bus.Bus, f placement.Fleet) (placement.Needs, error) {
	needs := t.Needs.Shared()
	if len(needs.Failover) == 0 || !f.Silent(needs.Region) {
		return needs, nil
	}
	msg, err := b.Last(ctx, bus.JobLog, t.Job.LogSubject())
	if msg == nil {
		return needs, err
	}
	entry, _ := events.Decode[events.Entry](msg.Data) // a damaged log is not to hold its lane up
	return needs.After(entry.Position.Failover), nil
}

// Stands reports whether the ticket is in the queue. After a restore, its number may be another message's.
func (t Ticket) Stands(ctx context.Context, b *bus.Bus) (bool, error) {
	msg, err := b.At(ctx, bus.Work, t.Number)
	stored := ticketIn(msg)
	return stored != nil && stored.Job == t.Job && stored.Turn == t.Turn, err
}

// Discard takes the ticket out of the queue, if it is there.
func (t Ticket) Discard(ctx context.Context, b *bus.Bus) error {
	if stands, err := t.Stands(ctx, b); !stands {
		return err
	}
	return b.Erase(ctx, bus.Work, t.Number)
}

// Depth is how many of a tenant's jobs wait for a pool.
type Depth struct {
	Pool, Tenant string
	Jobs         int
}

// Depths measures the queue, at the cost of a read or two a lane. A job counts for each pool that has its tags and
// is in a region where it could start now, or for the pool "" if none has them any longer.
func Depths(ctx context.Context, b *bus.Bus, c *config.Config, f placement.Fleet) ([]Depth, error) {
	lanes, err := Lanes(ctx, b)
	if err != nil {
		return nil, err
	}
	jobs := map[Depth]int{}
	for lane, length := range lanes {
		first, err := lane.Next(ctx, b, 0)
		if err != nil {
			return nil, err
		}
		if first == nil {
			continue
		}
		needs, err := first.LaneNeeds(ctx, b, f)
		if err != nil {
			return nil, err
		}
		for _, pool := range poolsFor(c, f, needs) {
			jobs[Depth{Pool: pool, Tenant: lane.Tenant()}] += length
		}
	}
	depths := slices.SortedFunc(maps.Keys(jobs), func(a, b Depth) int { return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Tenant, b.Tenant)) })
	for i, depth := range depths {
		depths[i].Jobs = jobs[depth]
	}
	return depths, nil
}

func poolsFor(c *config.Config, f placement.Fleet, n placement.Needs) []string {
	wanted := n.AtHomeIn
	switch route := f.Route(n); {
	case route.Failover != nil:
		wanted = func(region string) bool { return region == route.Failover.To }
	case route.Reason == events.ReasonRegionDown: // it has nowhere to go, so an executor in any of them is welcome
		wanted = func(region string) bool { return region == n.Region || slices.Contains(n.Failover, region) }
	}
	var names []string
	for name, pool := range c.AllPools() {
		if wanted(pool.Region) && len(n.Lacking(pool.Tags)) == 0 {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return []string{""}
	}
	return names
}
