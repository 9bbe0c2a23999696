// Package fleet is what executors tell the other services: that they live, and what they can enforce.
package fleet

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
)

// LeaseTime is how long a renewal holds. When it lapses, the executor's jobs go to others.
const LeaseTime = 7 * time.Second

// Lease is one executor's announcement.
type Lease struct {
	Executor string  `json:"executor"`
	Profile  Profile `json:"profile"`
	// Ended is set by an executor that has shut down.
	Ended bool `json:"ended,omitempty"`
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
	_, until := read(msg)
	return until, nil
}

// Live returns the profiles of the executors whose leases hold.
func Live(ctx context.Context, b *bus.Bus) ([]Profile, error) {
	var profiles []Profile
	err := b.Each(ctx, bus.Leases, leasePrefix+"*", 0, func(msg *jetstream.RawStreamMsg) bool {
		if lease, until := read(msg); time.Now().Before(until) {
			profiles = append(profiles, lease.Profile)
		}
		return true
	})
	return profiles, err
}

// read counts from the server's clock, so an executor's own does not matter.
func read(msg *jetstream.RawStreamMsg) (Lease, time.Time) {
	lease, err := events.Decode[Lease](msg.Data)
	if err != nil || lease.Ended {
		return Lease{}, time.Time{}
	}
	return lease, msg.Time.Add(LeaseTime)
}
