package host

import (
	"context"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/services/evidence"
)

// stores opens those that a service needs.
func (h *Host) stores(context.Context, string, *bus.Bus) (*stores.Set, error) {
	return stores.Local(h.Data.Path(datadir.Blobs), h.Data.Path(datadir.Evidence)), nil
}

func (h *Host) evidence(_ context.Context, b *bus.Bus, files *stores.Set) (runner, error) {
	service, err := evidence.New(b, evidence.Options{
		Stores: files, KeyDir: h.Data.Path(datadir.Keys), Redactor: redact.New(nil, h.Config.Patterns()),
	})
	if err != nil {
		return nil, err
	}
	return service.Run, nil
}
