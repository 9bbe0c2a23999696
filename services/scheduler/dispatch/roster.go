package dispatch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/placement"
)

// fresh is how long a roll is used. Leases are renewed no more often.
const fresh = time.Second

// roster is what a scheduler knows of executors: the roll, read only when it is needed, and news since.
type roster struct {
	bus    *bus.Bus
	config *config.Config

	reading  sync.Mutex
	roll     fleet.Roll
	outdated atomic.Bool

	mu    sync.Mutex
	rooms map[string]room
}

type room struct {
	fleet.Room
	// shunned is until when an executor that left an offer unanswered gets no other.
	shunned time.Time
}

func newRoster(b *bus.Bus, c *config.Config) *roster {
	return &roster{bus: b, config: c, rooms: map[string]room{}}
}

// Fleet returns the executors as they were a moment ago.
func (r *roster) Fleet(ctx context.Context) (placement.Fleet, error) {
	roll, err := r.call(ctx)
	return roll.Fleet(r.config), err
}

// FleetFor is Fleet for judging an executor's claim. It allows for an executor that has just started, and
// for a drain that has just been ordered.
func (r *roster) FleetFor(ctx context.Context, executor string) (placement.Fleet, error) {
	roll, err := r.call(ctx)
	if err != nil {
		return placement.Fleet{}, err
	}
	if i := slices.IndexFunc(roll.Leases, func(l fleet.Lease) bool { return l.Executor == executor }); i >= 0 {
		host := roll.Leases[i].Host
		_, was := roll.Drained[host]
		if is, err := fleet.IsDrained(ctx, r.bus, host); is == was || err != nil {
			return roll.Fleet(r.config), err
		}
	}
	r.outdated.Store(true)
	return r.Fleet(ctx)
}

func (r *roster) call(ctx context.Context) (fleet.Roll, error) {
	r.reading.Lock()
	defer r.reading.Unlock()
	if !r.outdated.Swap(false) && time.Since(r.roll.Time) < fresh {
		return r.roll, nil
	}
	roll, err := fleet.Call(ctx, r.bus)
	if err != nil {
		r.roll = fleet.Roll{}
		return r.roll, err
	}
	r.roll = roll

	r.mu.Lock()
	defer r.mu.Unlock()
	known := maps.Clone(r.rooms)
	clear(r.rooms)
	for _, l := range roll.Leases {
		r.rooms[l.Executor] = known[l.Executor].after(l.Room)
	}
	return roll, nil
}

func (r room) after(news fleet.Room) room {
	if news.Serial > r.Serial {
		r.Room = news
	}
	return r
}

func (r *roster) hear(news fleet.News) {
	if news.Executor == "" {
		r.outdated.Store(true)
		return
	}
	r.update(news.Executor, func(known *room) { *known = room{Room: known.after(news.Room).Room} })
}

// reserve counts on a slot being taken by an executor's first driver, until the executor says how many it has.
func (r *roster) reserve(e placement.Executor) {
	r.update(e.Name, func(known *room) {
		known.Free--
		if left, bounded := known.Drivers[e.Drivers[0].Driver]; bounded {
			known.Drivers = maps.Clone(known.Drivers) // it may be the roll's
			known.Drivers[e.Drivers[0].Driver] = left - 1
		}
	})
}

// withRoom leaves out the drivers that hold all the jobs that they can, and the executors that have no other.
func (r *roster) withRoom(executors []placement.Executor) (left []placement.Executor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range executors {
		e.Drivers = slices.DeleteFunc(slices.Clone(e.Drivers), func(p placement.Profile) bool { return !r.rooms[e.Name].Has(p.Driver) })
		if len(e.Drivers) > 0 {
			left = append(left, e)
		}
	}
	return left
}

// shun keeps offers from an executor for a while, and beyond that until it is heard from again.
func (r *roster) shun(executor string) {
	r.update(executor, func(known *room) { known.Free, known.shunned = 0, time.Now().Add(offerPatience) })
}

func (r *roster) update(executor string, change func(*room)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.rooms[executor]
	change(&known)
	r.rooms[executor] = known
}

// free returns the free slots of each executor.
func (r *roster) free() map[string]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	free := map[string]int{}
	for executor, known := range r.rooms {
		if time.Now().After(known.shunned) {
			free[executor] = known.Free
		}
	}
	return free
}
