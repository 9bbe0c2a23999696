package host

import (
	"cmp"
	"context"
	"strings"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
)

// ServeNATS runs the embedded NATS server alone until ctx ends.
// A node of a cluster leaves provisioning to `triplane provision`, since it cannot know when the others come.
func (h *Host) ServeNATS(ctx context.Context) error {
	if h.serverConfig() == "" {
		// The other services keep the address that they first joined, so a restart takes the same one.
		_, last, _ := strings.Cut(h.Data.Noted(datadir.NATSURL), "nats://")
		h.NATSListen = cmp.Or(h.NATSListen, last, "127.0.0.1:0")
	}
	if err := h.prepare(); err != nil {
		return err
	}
	server, stop, err := h.startNATS(ctx)
	if err != nil {
		return err
	}
	defer stop()
	if !server.Clustered() {
		if err := h.Provision(ctx); err != nil {
			return unlessEnded(ctx, err)
		}
	}
	h.Ready()
	<-ctx.Done()
	return nil
}

// Serve runs one of Services until ctx ends.
func (h *Host) Serve(ctx context.Context, service string) error {
	if err := h.prepare(); err != nil {
		return err
	}
	if err := h.Data.Upgrade(); err != nil {
		return err
	}
	b, err := h.join(ctx, service)
	if err != nil {
		return unlessEnded(ctx, err)
	}
	defer b.Close()
	if h.Config.NATS.KeyFile == "" {
		err = b.Provision(ctx, h.plan())
	} else {
		err = b.AwaitProvision(ctx)
	}
	if err != nil {
		return unlessEnded(ctx, err)
	}
	run, err := h.start(ctx, service, b)
	if err != nil {
		return err
	}
	h.Ready()
	return runAll(ctx, map[string]runner{service: run})
}

// unlessEnded is for a server that is told to stop while it waits for others, which is no failure.
func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return nil
}
