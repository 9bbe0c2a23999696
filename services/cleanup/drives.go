package cleanup

import (
	"context"

	"github.com/triplane-run/triplane/internal/drive"
	"github.com/triplane-run/triplane/internal/job"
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
