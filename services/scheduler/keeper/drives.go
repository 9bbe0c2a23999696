package keeper

import (
	"context"
	"errors"
	"time"

	"github.com/triplane-run/triplane/internal/drive"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/events"
)

func (k *Keeper) drives(j job.Job) drive.Registry {
	return drive.Registry{Bus: k.Bus, Stores: k.Stores, Tenant: j.Tenant}
}

func (k *Keeper) claimDrives(ctx context.Context, j job.Job) error {
	if len(j.Contract().Execution.Drives) == 0 {
		return nil
	}
	waitsFor, err := k.drives(j).Claim(ctx, k.Load, j)
	if err == nil && waitsFor != "" {
		return held(waitsFor)
	}
	return err
}

// saveDrives leaves the job's claim in place, so that a second try finds the drives as the first left them.
// The job's cleanup ends it.
func (k *Keeper) saveDrives(ctx context.Context, j job.Job, saved *events.Saved) (err error) {
	if j.Saving != events.SaveEnd && (j.Saving != events.SaveStop || !j.WritesBackAtStop()) {
		return nil
	}
	if saved.Drives, err = k.drives(j).Save(ctx, k.Config, j, time.Since(j.Updated()) >= patience); err != nil || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	for _, d := range saved.Drives {
		if d.Problem != "" {
			return d.NotSaved()
		}
	}
	return nil
}
