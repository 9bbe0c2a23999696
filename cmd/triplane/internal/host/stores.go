package host

import (
	"cmp"
	"context"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/services/evidence"
)

// stores opens those that a service needs. An executor borrows its way into S3 even beside the other services.
func (h *Host) stores(service string, b *bus.Bus) (*stores.Set, error) {
	if service == "executor" {
		return stores.Borrowing(h.Config, h.Data.Path(datadir.Blobs), b)
	}
	if service == "evidence" { // which needs them all
		for _, dir := range h.Config.Stores.Dirs() {
			if err := blob.Mounted(dir); err != nil {
				b.Log.Warn().Err(err).Msg("jobs cannot use a store")
			}
		}
	}
	return stores.Open(h.Config, h.Data.Path(datadir.Blobs), h.Data.Path(datadir.Evidence)), nil
}

// SigningKey returns the evidence service's key file.
func SigningKey(data datadir.Dir, c *config.Config) string {
	return cmp.Or(c.Stores.SigningKey, data.Path(datadir.Keys, evidence.KeyFile))
}

func (h *Host) evidence(_ context.Context, b *bus.Bus, files *stores.Set) (runner, error) {
	if h.Config.Stores.SigningKey == "" {
		if _, err := evidence.MakeKey(h.Data.Path(datadir.Keys)); err != nil {
			return nil, err
		}
	}
	service, err := evidence.New(b, evidence.Options{
		Stores: files, KeyFile: SigningKey(h.Data, h.Config), Redactor: redact.New(nil, h.Config.Patterns()),
	})
	if err != nil {
		return nil, err
	}
	return service.Run, nil
}
