package host

import (
	"context"

	"github.com/triplane-run/triplane/internal/bus"
)

type watch struct{}

func (w *watch) add(string, *bus.Bus) {}

// Watched runs a server with its health, metrics and traces.
func (h *Host) Watched(ctx context.Context, serve func(context.Context) error) error {
	return serve(ctx)
}
