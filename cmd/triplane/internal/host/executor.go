package host

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/cmd/triplane/internal/drivers"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/services/executor"
)

// workshop is what an executor takes on its machine, none of which needs NATS.
type workshop struct {
	drivers.Set
	pool, dir string
	unlock    func()
}

// spareLife is how long `up` keeps a jail ready after a job. A background server is most often there for one job only.
func (h *Host) spareLife() time.Duration {
	if h.Background {
		return 0
	}
	return 30 * time.Second
}

// setUpExecutor begins to open the workshop, so that asking programs for their versions holds nothing else up.
func (h *Host) setUpExecutor(ctx context.Context, spareLife time.Duration) {
	site := drivers.Site{Data: h.Data, Config: h.Config, SpareLife: spareLife}
	h.stamp = site.Stamp() // taken first, so that a change meanwhile shows as one
	h.workshop = sync.OnceValues(func() (*workshop, error) { return h.openWorkshop(ctx, site) })
	go h.workshop() //nolint:errcheck // The executor asks again, and gets the same answer.
}

func (h *Host) openWorkshop(ctx context.Context, site drivers.Site) (_ *workshop, err error) {
	w, log := &workshop{}, h.Log.With().Str("service", "executor").Logger()
	if w.pool, err = h.Config.PoolName(h.Pool); err != nil {
		return nil, err
	}
	if w.dir, w.unlock, err = h.executorDir(ctx, log, w.pool); err != nil {
		return nil, err
	}
	if w.Set, err = site.Open(w.dir, w.pool); err != nil {
		w.unlock()
		return nil, err
	}
	for i, absent := range w.Absent {
		log.Info().Str("driver", absent.Name).Str("reason", absent.Reason).Msg("a driver is absent")
		if !h.Background { // the next command replaces a background server by itself
			w.Absent[i].Reason += " (an executor looks only as it starts)"
		}
	}
	return w, nil
}

func (h *Host) executor(ctx context.Context, b *bus.Bus, files *stores.Set) (runner, error) {
	if h.workshop == nil {
		h.setUpExecutor(ctx, 0)
	}
	w, err := h.workshop()
	if err != nil {
		return nil, err
	}
	service, err := executor.New(ctx, b, executor.Options{
		Drivers: w.Present, Absent: w.Absent, Images: w.Images,
		Pool: w.pool, Config: h.Config, Stores: files, Dir: w.dir, Slots: h.Slots, Drain: h.Drain,
		Own: func() []netip.AddrPort { return append(h.Data.Occupied(), b.Servers()...) },
	})
	if err != nil {
		w.unlock()
		return nil, err
	}
	h.borrower = service
	return func(ctx context.Context) error {
		defer w.unlock()
		defer w.Close()
		return service.Run(ctx)
	}, nil
}

// executorDir takes the first of a pool's folders that no executor is using. So one that replaces a dead executor
// gets its name, and with that its drain.
func (h *Host) executorDir(ctx context.Context, log zerolog.Logger, pool string) (dir string, unlock func(), err error) {
	// Executors choose one at a time, so that none takes a folder for used which another is only sweeping.
	chosen, err := h.Data.Lock("executors", datadir.Exclusive)
	if err != nil {
		return "", nil, err
	}
	defer chosen()
	prefix := pool + "-"
	if pool == config.DefaultPool {
		prefix = ""
	}
	for n := 1; ; n++ {
		folder := prefix + strconv.Itoa(n)
		if unlock, err = h.lockExecutor(folder); errors.Is(err, datadir.ErrHeld) {
			continue
		}
		if err := h.sweepUnused(ctx); err != nil {
			log.Warn().Err(err).Msg("could not remove all that other executors left")
		}
		return h.Data.Path(datadir.Executors, folder), unlock, err
	}
}

func (h *Host) lockExecutor(folder string) (unlock func(), err error) {
	return h.Data.Lock(datadir.Lock("executor-"+folder), datadir.TryExclusive)
}

// sweepUnused removes the sandboxes of dead executors whose folders nobody has taken, as after a change of pool.
func (h *Host) sweepUnused(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	folders, err := os.ReadDir(h.Data.Path(datadir.Executors))
	for _, folder := range folders {
		err = errors.Join(err, h.sweepFolder(ctx, folder.Name()))
	}
	return err
}

func (h *Host) sweepFolder(ctx context.Context, folder string) error {
	dir := h.Data.Path(datadir.Executors, folder)
	if !drivers.Littered(dir) {
		return nil
	}
	unlock, err := h.lockExecutor(folder)
	if errors.Is(err, datadir.ErrHeld) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unlock()
	return drivers.Sweep(ctx, dir)
}
