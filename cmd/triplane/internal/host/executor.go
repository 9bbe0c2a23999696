package host

import (
	"context"
	"errors"
	"net/netip"
	"strconv"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/services/executor"
	"github.com/triplane-run/triplane/services/executor/native"
)

func (h *Host) executor(ctx context.Context, b *bus.Bus, files *stores.Set) (runner, error) {
	pool, err := h.Config.PoolName(h.Pool)
	if err != nil {
		return nil, err
	}
	dir, unlock, err := h.executorDir()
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
func Driver(dir string, data datadir.Dir, c *config.Config) (*native.Driver, error) {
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
	return native.New(native.Options{Dir: dir + "/native", Folders: c.HostImage.Folders, Hide: hide})
}

// executorDir takes the first folder that no executor is using. So one that replaces a dead executor
// gets its folder, and sweeps up after it.
func (h *Host) executorDir() (dir string, unlock func(), err error) {
	for n := 1; ; n++ {
		unlock, err = h.Data.Lock(datadir.Lock("executor-"+strconv.Itoa(n)), datadir.TryExclusive)
		if !errors.Is(err, datadir.ErrHeld) {
			return h.Data.Path(datadir.Executors, strconv.Itoa(n)), unlock, err
		}
	}
}
