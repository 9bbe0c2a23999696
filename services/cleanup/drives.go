package cleanup

import (
	"context"
	"errors"
	"time"

	"github.com/triplane-run/triplane/internal/drive"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/setupcache"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
)

func (s *service) drives(tenant string) drive.Registry {
	return drive.Registry{Bus: s.bus, Stores: s.stores, Tenant: tenant}
}

// releaseDrives need not wait for the job's sandboxes to be gone: each had its own copy.
func (s *service) releaseDrives(ctx context.Context, j job.Job) error {
	if len(j.Contract().Execution.Drives) == 0 {
		return nil
	}
	return s.drives(j.Tenant).Release(ctx, j.ID)
}

// sweepDrives sweeps the setup cache too.
func (s *service) sweepDrives(ctx context.Context, store stores.Blobs, tenant string, now time.Time) error {
	load := func(ctx context.Context, ref events.Ref) (job.Job, error) {
		head, err := s.logs.Load(ctx, ref)
		return head.Job, err
	}
	return errors.Join(s.drives(tenant).Sweep(ctx, load, store, now, now.Add(-settle)), setupcache.Prune(store, tenant, now))
}
