// Package fleet is what services share about executors: their leases, which of them are drained, and the
// queue of jobs that wait for one.
package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/events"
)

// How long a renewal holds. When it lapses, the executor's jobs go to others.
const (
	LeaseTime = 7 * time.Second
	// ClusterLeaseTime outlasts the election that follows the loss of a NATS node, in which nobody can renew.
	ClusterLeaseTime = 25 * time.Second
)

// Profile is what a driver can enforce.
type Profile = placement.Profile

// Lease is one executor's announcement.
type Lease struct {
	// Executor names the process, and Host what outlives it.
	Executor string    `json:"executor"`
	Host     string    `json:"host"`
	Pool     string    `json:"pool"`
	Region   string    `json:"region"`
	Tags     []string  `json:"tags,omitempty"`
	Drivers  []Profile `json:"drivers"`
	Slots    int       `json:"slots"`
	Room     Room      `json:"room"`
	// Clustered asks for ClusterLeaseTime.
	Clustered bool `json:"clustered,omitempty"`
	// Sent is the time of this renewal, and every one since Steady has got through in good time. That shows
	// that NATS was there for other executors too.
	Steady time.Time `json:"steady"`
	Sent   time.Time `json:"sent"`
	// Leaving is set by an executor that is shutting down, and Ended once it has.
	Leaving bool `json:"leaving,omitempty"`
	Ended   bool `json:"ended,omitempty"`

	// Renewed is by the server's clock, so the executor's own does not matter.
	Renewed time.Time `json:"-"`
}

// Room is how many slots of an executor are free. Word of it travels several ways, and that with the
// greatest Serial is the latest.
type Room struct {
	Free   int    `json:"free"`
	Serial uint64 `json:"serial"`
}

// Lasts is how long each renewal holds.
func (l Lease) Lasts() time.Duration {
	if l.Clustered {
		return ClusterLeaseTime
	}
	return LeaseTime
}

func (l Lease) until() time.Time {
	if l.Ended {
		return time.Time{}
	}
	return l.Renewed.Add(l.Lasts())
}

func (l Lease) holds(now time.Time) bool { return now.Before(l.until()) }

// fits reports whether the executor is what the config says that its pool is. No job goes to any other.
func (l Lease) fits(c *config.Config) bool {
	pool, known := c.AllPools()[l.Pool]
	return known && pool.Region == l.Region && !slices.ContainsFunc(l.Tags, func(tag string) bool { return !slices.Contains(pool.Tags, tag) })
}

const leasePrefix = "triplane.lease."

// Renew stores a lease.
func Renew(ctx context.Context, b *bus.Bus, lease Lease) error {
	_, err := bus.Publish(ctx, b, leasePrefix+lease.Executor, lease)
	return err
}

// HeldUntil returns when an executor's lease ends, which is zero if it has none.
func HeldUntil(ctx context.Context, b *bus.Bus, executor string) (time.Time, error) {
	msg, err := b.Last(ctx, bus.Leases, leasePrefix+executor)
	if msg == nil {
		return time.Time{}, err
	}
	return read(msg).until(), nil
}

// Live returns the leases that hold.
func Live(ctx context.Context, b *bus.Bus) ([]Lease, error) {
	leases, err := stored(ctx, b)
	return slices.DeleteFunc(leases, func(l Lease) bool { return !l.holds(time.Now()) }), err
}

// stored returns the last lease of each executor that was heard from lately, the latest last.
func stored(ctx context.Context, b *bus.Bus) ([]Lease, error) {
	var leases []Lease
	err := b.Each(ctx, bus.Leases, leasePrefix+"*", 0, func(msg *jetstream.RawStreamMsg) bool {
		lease := read(msg)
		// One may be renewed while the others are read.
		leases = append(slices.DeleteFunc(leases, func(l Lease) bool { return l.Executor == lease.Executor }), lease)
		return true
	})
	return leases, err
}

func read(msg *jetstream.RawStreamMsg) Lease {
	lease, err := events.Decode[Lease](msg.Data)
	if err != nil {
		lease = Lease{Ended: true}
	}
	lease.Executor, lease.Renewed = msg.Subject[len(leasePrefix):], msg.Time
	return lease
}
