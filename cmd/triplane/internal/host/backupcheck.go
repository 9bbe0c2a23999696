package host

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"os"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/joblog/archive"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// checkDataDir refuses a data directory that lacks what the config leaves in it. The default one may be another
// deployment's, so it is also held against what NATS knows.
func (h *Host) checkDataDir(ctx context.Context, b *bus.Bus) error {
	lacks := func(what string) error {
		return events.Refuse(events.Invalid, "the config leaves %s in the data directory, and %s does not have this deployment's: name the services' own with --data-dir", what, h.Data)
	}
	if _, err := os.Stat(SigningKey(h.Data, h.Config)); err != nil && h.Config.Stores.SigningKey == "" {
		return lacks("the signing key")
	}
	files := stores.Local(h.Data.Path(datadir.Blobs), h.Data.Path(datadir.Evidence))
	defaults := h.Config.Stores.Record("", "")
	if defaults.Evidence == "" {
		if has, err := h.hasEvidence(ctx, b, files); err != nil || !has {
			return cmp.Or(err, lacks("the evidence"))
		}
	}
	if defaults.Blobs == "" {
		if has, err := h.hasBlobs(ctx, b, files); err != nil || !has {
			return cmp.Or(err, lacks("the blobs"))
		}
	}
	return nil
}

// hasEvidence looks for the public key, and for any one of the first receipts that were stored there.
func (h *Host) hasEvidence(ctx context.Context, b *bus.Bus, files *stores.Set) (bool, error) {
	const sample = 100
	local := files.Destination("")
	if keys, _, err := local.KeyLedger().Read(); err != nil || len(keys) == 0 {
		return false, err
	}
	if h.Config.Stores.Evidence[contract.BuiltInDestination].Expire {
		return true, nil
	}
	var sealed []events.Ref
	err := b.Each(ctx, bus.Statuses, ">", 0, func(msg *jetstream.RawStreamMsg) bool {
		var status events.Status
		if json.Unmarshal(msg.Data, &status) == nil && status.ReceiptDigest != "" {
			sealed = append(sealed, events.Ref{Tenant: status.Tenant, ID: status.ID})
		}
		return len(sealed) < sample
	})
	if err != nil {
		return false, err
	}
	logs, expected := joblog.New(b, files), false
	for _, ref := range sealed {
		if _, err := local.Receipt(ref); err == nil {
			return true, nil
		}
		// One that cannot be read has just been archived, and proves nothing.
		if j, err := logs.Load(ctx, ref); err == nil && j.Exists() && j.Submission.Stores.Evidence == "" {
			expected = true
		}
	}
	return !expected, nil
}

// hasBlobs looks for the folder, and for archived jobs if any were lately put there.
func (h *Host) hasBlobs(ctx context.Context, b *bus.Bus, files *stores.Set) (bool, error) {
	if _, err := os.Stat(h.Data.Path(datadir.Blobs)); errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	for _, tenant := range h.Config.TenantNames() {
		for latest, err := range archive.New(b, files).Before(ctx, tenant, math.MaxUint64) {
			names, unlisted := files.History(tenant, "").Names("")
			expected := slices.ContainsFunc(latest.Parts, func(p archive.Part) bool { return p.Store == "" })
			if err := errors.Join(err, unlisted); err != nil || expected && len(names) == 0 {
				return false, err
			}
			break
		}
	}
	return true, nil
}
