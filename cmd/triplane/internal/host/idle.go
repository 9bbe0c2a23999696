package host

import (
	"context"
	"sync"
	"time"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/stores"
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
	logs *joblog.Log
	quit func()

	mu sync.Mutex
	// barred is the lock that keeps clients out. It is held until the process is gone, so the next client
	// waits for that and then starts a new server.
	barred func()
}

func newIdler(data datadir.Dir, b *bus.Bus, quit func()) *idler {
	return &idler{data: data, bus: b, logs: joblog.New(b, stores.Local(data.Path(datadir.Blobs), data.Path(datadir.Evidence))), quit: quit}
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
		j, err := i.logs.Load(ctx, ref)
		// A wait for a person or a signal ends through a client. If it expires meanwhile, the next server sees that.
		resting := j.Wait != nil && j.Wait.For != events.ForSleep
		busy = err != nil || j.Exists() && j.Phase != events.PhaseDone && !resting
		return !busy
	})
	if busy || err != nil {
		return true
	}
	request, err := i.bus.Next(ctx, bus.Inbox, ">", 0)
	return request != nil || err != nil
}
