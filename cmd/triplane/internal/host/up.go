package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/cmd/triplane/internal/local"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/natsd"
	"github.com/triplane-run/triplane/pkg/events"
)

// Up runs NATS and every service until ctx ends.
func (h *Host) Up(ctx context.Context) error {
	if err := h.prepare(); err != nil {
		return err
	}
	_, stop, err := h.startNATS(ctx)
	if err != nil {
		return err
	}
	defer stop()
	h.setUpExecutor(ctx, h.spareLife()) // no sooner, since the server that this one takes over from had the folder
	if err := h.Provision(ctx); err != nil {
		return unlessEnded(ctx, err)
	}
	if err := h.Data.Note(datadir.LastConfig, cmp.Or(h.Config.Path, h.Data.Noted(datadir.LastConfig))); err != nil {
		return err
	}
	ctx, quit := context.WithCancel(ctx)
	defer quit()

	runners := map[string]runner{}
	for _, name := range Services {
		b, err := h.dial(name)
		if err != nil {
			return err
		}
		defer b.Close()
		if name == "intake" && h.Background {
			h.idler = newIdler(h.Data, b, quit)
			runners["idler"] = h.idler.run
		}
		run, err := h.start(ctx, name, b)
		switch {
		case err == nil:
			runners[name] = run
		case name == "executor" && h.Background:
			h.noSandbox = err // status, logs and evidence can still be read
		default:
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	h.Ready()
	return runAll(ctx, runners)
}

// runAll stops the executor first, since it needs the others while it drains.
func runAll(ctx context.Context, runners map[string]runner) error {
	group, ending := errgroup.WithContext(ctx)
	rest, stopRest := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRest()
	var draining sync.WaitGroup
	for name, run := range runners {
		life, done := rest, func() {}
		if name == "executor" {
			draining.Add(1)
			life, done = ending, draining.Done
		}
		group.Go(func() error {
			defer done()
			if err := run(life); err != nil && life.Err() == nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return nil
		})
	}
	<-ending.Done()
	draining.Wait()
	stopRest()
	return group.Wait()
}

// startNATS takes the directory's store, which a background server gives up for any other.
func (h *Host) startNATS(ctx context.Context) (server *natsd.Server, stop func(), err error) {
	if h.Config.NATS.KeyFile != "" && h.serverConfig() == "" {
		// A second NATS would know none of the deployment's jobs, and its cleanup would take their files for strays.
		return nil, nil, events.Refuse(events.Invalid, "%s is the config of a deployment whose NATS runs elsewhere: "+
			"reach it with --server, run a service with `serve`, or run one of its nodes with --nats-config", h.Config.Path)
	}
	leave := func() {}
	if !h.Background {
		if leave, err = h.moveIn(ctx); err != nil {
			return nil, nil, err
		}
	}
	unlock, err := h.takeStore(ctx)
	if err != nil {
		leave()
		return nil, nil, err
	}
	release := func() { unlock(); leave() }

	o := natsd.Options{
		Dir: h.Data.Path(datadir.NATS), Config: h.serverConfig(), Listen: h.NATSListen,
		SyncInterval: time.Duration(h.Config.NATS.SyncInterval), Log: h.Log.With().Str("service", "nats").Logger(),
	}
	if o.Listen != "" && o.Config == "" {
		o.Token, err = h.Data.Token(datadir.NATSToken)
	}
	if err == nil {
		err = h.Data.Upgrade()
	}
	if err == nil {
		server, err = natsd.Start(o)
	}
	if err != nil {
		release()
		return nil, nil, err
	}
	h.nats = server
	halt := func() { h.nats = nil; server.Stop() }
	if server.Address() == "" {
		return server, func() { halt(); release() }, nil
	}
	vacate, err := h.announce(server.Address(), datadir.NATSURL, server.URL())
	if err != nil {
		halt()
		release()
		return nil, nil, err
	}
	line := h.Log.Info().Str("url", server.URL())
	if o.Token != "" {
		line = line.Str("token_file", h.Data.Path(datadir.Run, datadir.NATSToken))
	}
	line.Msg("NATS listens")
	if o.Token != "" && len(h.Config.Tenants) > 0 {
		h.Log.Warn().Msg("NATS has no accounts, so whoever has its token can read, change and approve every tenant's jobs: " +
			"give it to no producer, and make accounts with `triplane init`")
	}
	return server, func() { halt(); vacate(); release() }, nil
}

// announce tells other processes of a listener: clients where to find it, and gateways to keep away.
func (h *Host) announce(address, note, url string) (vacate func(), err error) {
	if err := h.Data.Note(note, url); err != nil {
		return nil, err
	}
	return h.Data.Occupy(address)
}

func (h *Host) moveIn(ctx context.Context) (leave func(), err error) {
	leave, err = h.lock(ctx, datadir.Resident)
	if errors.Is(err, datadir.ErrHeld) {
		err = h.taken("a server")
	}
	return leave, err
}

func (h *Host) takeStore(ctx context.Context) (unlock func(), err error) {
	for asked := false; ; asked = true {
		if unlock, err = h.Data.Lock(datadir.Store, datadir.TryExclusive); !errors.Is(err, datadir.ErrHeld) {
			return unlock, err
		}
		if h.Background && h.Data.Held(datadir.Resident) {
			return nil, ErrNotNeeded
		}
		if !h.Background {
			if !asked {
				h.Log.Info().Msg("taking over from the background server")
			}
			local.Yield(ctx, h.Data, true)
		}
		if !bus.Pause(ctx, 50*time.Millisecond) {
			return nil, ctx.Err()
		}
	}
}

// ErrNotNeeded ends a background server that `up` got ahead of.
var ErrNotNeeded = errors.New("another server holds the data directory")

// lock allows for a command that holds the lock for an instant, to see whether anybody does.
func (h *Host) lock(ctx context.Context, name datadir.Lock) (unlock func(), err error) {
	for range 25 {
		if unlock, err = h.Data.Lock(name, datadir.TryExclusive); !errors.Is(err, datadir.ErrHeld) || !bus.Pause(ctx, 20*time.Millisecond) {
			break
		}
	}
	return unlock, err
}
