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
	Executor string   `json:"executor"`
	Host     string   `json:"host"`
	Pool     string   `json:"pool"`
	Region   string   `json:"region"`
	Tags     []string `json:"tags,omitempty"`
	// Drivers has the weakest class first.
	Drivers []Profile             `json:"drivers"`
	Absent  []events.AbsentDriver `json:"absent,omitempty"`
	Slots   int                   `json:"slots"`
	Room    Room                  `json:"room"`
	// Jobs has the id of each job that it holds or has claimed. It is nil in the leases of releases that did not say.
	Jobs *[]string `json:"jobs,omitempty"`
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
	Free int `json:"free"`
	// Drivers says how many more jobs each driver can take, of those that have a bound of their own.
	Drivers map[string]int `json:"drivers,omitempty"`
	Serial  uint64         `json:"serial"`
}

// Has reports whether a driver is below its own bound.
func (r Room) Has(driver string) bool {
	left, bounded := r.Drivers[driver]
	return !bounded || left > 0
}

// Placed is the executor as placement needs it, but for what the config and the drains say of it.
func (l Lease) Placed() placement.Executor {
	return placement.Executor{Name: l.Executor, Pool: l.Pool, Region: l.Region, Tags: l.Tags, Drivers: l.Drivers, Absent: l.Absent, Draining: l.Leaving}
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

// HeldUntil returns when an executor's hold on a job ends, which is zero if it has no lease. The job was its own at assigned.
func HeldUntil(ctx context.Context, b *bus.Bus, executor, job string, assigned time.Time) (time.Time, error) {
	msg, err := b.Last(ctx, bus.Leases, leasePrefix+executor)
	if msg == nil {
		return time.Time{}, err
	}
	lease := read(msg)
	// A claim that was sent twice may be refused and then granted, to an executor that has let the job go. A lease
	// that leaves a job out may also be older than the claim, so only one that stays so for a whole term counts.
	if lease.Jobs != nil && !slices.Contains(*lease.Jobs, job) && assigned.Before(lease.Renewed) {
		lease.Renewed = assigned
	}
	return lease.until(), nil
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
	for i, p := range lease.Drivers {
		if p.Driver == config.NativeDriver && len(p.Features)+len(p.NetworkModes) == 0 {
			lease.Drivers[i].Capabilities = unstated()
		}
	}
	lease.Executor, lease.Renewed = msg.Subject[len(leasePrefix):], msg.Time
	return lease
}

// unstated is what the native driver could do in the releases whose leases did not say. Such an executor would
// ignore an image or a list of commands, so it gets no job that has one.
func unstated() events.Capabilities {
	const old = "its executor is of an earlier release: upgrade it"
	return events.Capabilities{
		Features:     []events.Feature{events.FeatureHostImage, events.FeatureSnapshots, events.FeatureDenialReports, events.FeatureBrokering},
		Missing:      map[events.Feature]string{events.FeatureOCIImages: old, events.FeatureWritableImage: old, events.FeatureCommands: old},
		NetworkModes: []events.NetworkMode{events.NetworkNone, events.NetworkAllowList, events.NetworkOpen},
	}
}
