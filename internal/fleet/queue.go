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

// Lane is the subject of one tenant's queued jobs that have the same needs. So whoever cannot take the
// first can take none, and the server can count and find them without looking at each.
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

// Depths measures the queue, at the cost of one read a lane. A job counts for each pool that has its region and
// its tags, or for the pool "" if none has any longer.
func Depths(ctx context.Context, b *bus.Bus, c *config.Config) ([]Depth, error) {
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
		if first != nil {
			for _, pool := range poolsFor(c, first.Needs) {
				jobs[Depth{Pool: pool, Tenant: lane.Tenant()}] += length
			}
		}
	}
	depths := slices.SortedFunc(maps.Keys(jobs), func(a, b Depth) int { return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Tenant, b.Tenant)) })
	for i, depth := range depths {
		depths[i].Jobs = jobs[depth]
	}
	return depths, nil
}

func poolsFor(c *config.Config, n placement.Needs) []string {
	var names []string
	for name, pool := range c.AllPools() {
		if n.AtHomeIn(pool.Region) && len(n.Lacking(pool.Tags)) == 0 {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return []string{""}
	}
	return names
}
