package host

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"strconv"
	"time"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/services/executor"
	"github.com/triplane-run/triplane/services/executor/local"
	"github.com/triplane-run/triplane/services/executor/native"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

func (h *Host) executor(ctx context.Context, b *bus.Bus, files *stores.Set) (runner, error) {
	pool, err := h.Config.PoolName(h.Pool)
	if err != nil {
		return nil, err
	}
	dir, unlock, err := h.executorDir(ctx, b, pool)
	if err != nil {
		return nil, err
	}
	driver, err := Driver(dir, h.Data, h.Config)
	if err != nil {
		unlock()
		return nil, err
	}
	service, err := executor.New(ctx, b, executor.Options{
		Driver: driver, Pool: pool, Config: h.Config, Stores: files, Dir: dir, Slots: h.Slots, Drain: h.Drain,
		Own: func() []netip.AddrPort { return append(h.Data.Occupied(), b.Servers()...) },
	})
	if err != nil {
		unlock()
		return nil, err
	}
	h.borrower = service
	return func(ctx context.Context) error {
		defer unlock()
		return service.Run(ctx)
	}, nil
}

// Driver returns the sandbox driver, with its state under dir.
func Driver(dir string, data datadir.Dir, c *config.Config) (sandbox.Driver, error) {
	hide := append([]string{string(data)}, c.Stores.Paths()...)
	if c.Path != "" {
		hide = append(hide, c.Path)
	}
	for _, credential := range c.Credentials {
		if credential.FromFile != "" {
			hide = append(hide, credential.FromFile)
		}
	}
	hide = append(hide, c.NATS.Private()...)
	machine, err := local.Open(local.Options{Dir: dir + "/native", Folders: c.HostImage.Folders, Hide: hide})
	if err != nil {
		return nil, err
	}
	return native.New(machine), nil
}

// executorDir takes the first of a pool's folders that no executor is using. So one that replaces a dead executor
// gets its name, and with that its drain.
func (h *Host) executorDir(ctx context.Context, b *bus.Bus, pool string) (dir string, unlock func(), err error) {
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
			b.Log.Warn().Err(err).Msg("could not remove all that other executors left")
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
	if boxes, _ := os.ReadDir(dir + "/native/boxes"); len(boxes) == 0 {
		return nil // and start-up is spared the making of a driver
	}
	unlock, err := h.lockExecutor(folder)
	if errors.Is(err, datadir.ErrHeld) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unlock()
	driver, err := Driver(dir, h.Data, h.Config)
	if err != nil {
		return err
	}
	return driver.Sweep(ctx)
}
