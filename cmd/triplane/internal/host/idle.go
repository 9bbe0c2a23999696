package host

import (
	"context"
	"sync"
	"time"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
)

// A background server lingers a little, since commands often come in a row.
const (
	idleCheckEvery = 250 * time.Millisecond
	idleChecks     = 8
)

// idler ends a background server.
type idler struct {
	data datadir.Dir
	bus  *bus.Bus
	quit func()

	mu sync.Mutex
	// barred is the lock that keeps clients out. It is held until the process is gone, so the next client
	// waits for that and then starts a new server.
	barred func()
}

func newIdler(data datadir.Dir, b *bus.Bus, quit func()) *idler {
	return &idler{data: data, bus: b, quit: quit}
}

func (i *idler) run(ctx context.Context) error {
	for quiet := 0; bus.Pause(ctx, idleCheckEvery); {
		if quiet++; !i.idle(ctx, quiet >= idleChecks) {
			quiet = 0
		}
	}
	return nil
}

func (i *idler) yield(ctx context.Context, now bool) bool {
	if now {
		i.quit()
	}
	return now || i.idle(ctx, true)
}

// idle reports whether there is no client and no work, and if so may end the server.
func (i *idler) idle(ctx context.Context, end bool) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.barred != nil {
		return true
	}
	unlock, err := i.data.Lock(datadir.Clients, datadir.TryExclusive)
	if err != nil {
		return false
	}
	idle := !i.hasWork(ctx)
	if idle && end {
		i.barred = unlock
		i.quit()
	} else {
		unlock()
	}
	return idle
}

// hasWork reports whether any job can move without a client.
func (i *idler) hasWork(ctx context.Context) bool {
	busy := false
	err := i.bus.EachTimed(ctx, func(ref events.Ref) bool {
		busy = i.moves(ctx, ref)
		return !busy
	})
	if busy || err != nil {
		return true
	}
	request, err := i.bus.Next(ctx, bus.Inbox, ">", 0)
	return request != nil || err != nil
}

// moves reads only a log's last entry, and so needs no store for a job that is archived. In doubt it says yes.
func (i *idler) moves(ctx context.Context, ref events.Ref) bool {
	last, err := i.bus.Last(ctx, bus.JobLog, ref.LogSubject())
	if last == nil {
		return err != nil
	}
	entry, err := events.Decode[events.Entry](last.Data)
	// A wait for a person or a signal ends through a client. If it expires meanwhile, the next server sees that.
	resting := entry.Position.Wait != nil && entry.Position.Wait.For != events.ForSleep
	return err != nil || entry.Position.Phase != events.PhaseDone && !resting
}
