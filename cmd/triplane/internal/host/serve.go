package host

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/internal/bus"
)

// ServeNATS runs the embedded NATS server alone until ctx ends.
func (h *Host) ServeNATS(ctx context.Context) error {
	if err := h.prepare(); err != nil {
		return err
	}
	_, stop, err := h.startNATS(ctx)
	if err != nil {
		return err
	}
	defer stop()
	h.Ready()
	<-ctx.Done()
	return nil
}

// Serve runs one of Services until ctx ends.
func (h *Host) Serve(ctx context.Context, service string) error {
	if err := h.prepare(); err != nil {
		return err
	}
	b, err := h.join(ctx, service)
	if b == nil {
		return err
	}
	defer b.Close()
	run, err := h.start(ctx, service, b)
	if err != nil {
		return err
	}
	h.Ready()
	return runAll(ctx, map[string]runner{service: run})
}

// join waits for NATS, so that processes can be started in any order. It returns no bus if ctx ends first.
func (h *Host) join(ctx context.Context, service string) (*bus.Bus, error) {
	log := h.Log.With().Str("service", service).Logger()
	token, err := h.Config.Secret(h.Config.NATS.Credential)
	if h.Config.NATS.URL == "" {
		token, err = h.Data.Token(datadir.NATSToken)
	}
	if err != nil {
		return nil, err
	}
	for tries := 0; ; tries++ {
		err := errors.New("run `triplane serve nats` on this data directory, or set nats.url in the config")
		if url := cmp.Or(h.Config.NATS.URL, h.Data.Noted(datadir.NATSURL)); url != "" {
			var b *bus.Bus
			b, err = bus.Connect(ctx, log, url, nats.Token(token), nats.Name("triplane "+service))
			if err == nil || errors.Is(err, nats.ErrAuthorization) {
				return b, err
			}
		}
		if tries%100 == 10 {
			log.Warn().Err(err).Msg("waiting for NATS")
		}
		if !bus.Pause(ctx, 100*time.Millisecond) {
			return nil, nil
		}
	}
}
