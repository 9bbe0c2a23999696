package host

import (
	"context"
	"errors"
	"time"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/cmd/triplane/internal/local"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/natsd"
	"github.com/triplane-run/triplane/pkg/events"
)

// ErrNotNeeded ends a background server that `up` got ahead of.
var ErrNotNeeded = errors.New("another server holds the data directory")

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
