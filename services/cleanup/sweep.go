package cleanup

import (
	"context"
	"errors"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/kept"
	"github.com/triplane-run/triplane/internal/setupcache"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
)

const (
	sweepEvery = 10 * time.Minute
	// settle keeps the sweep away from a file that is being written, and the inputs of a job that is being submitted.
	settle = 24 * time.Hour
)

func (s *service) sweepNowAndThen(ctx context.Context) {
	for {
		if err := s.sweep(ctx, time.Now()); err != nil && ctx.Err() == nil {
			s.bus.Log.Warn().Err(err).Msg("sweep failed")
		}
		if !bus.Pause(ctx, sweepEvery) {
			return
		}
	}
}

// sweep removes, in every blob store, what has expired and the files that no live job owns. A job that was
// cleaned up has no bucket, so the work does not grow with the number of jobs that have ended.
func (s *service) sweep(ctx context.Context, now time.Time) error {
	var errs []error
	for _, name := range s.stores.BlobNames() {
		store := s.stores.Blobs(name)
		tenants, err := store.Tenants()
		errs = append(errs, err, store.Top.AbortUploads(now.Add(-settle)))
		for _, tenant := range tenants {
			errs = append(errs, s.sweepTenant(ctx, store, tenant, now))
		}
	}
	return errors.Join(errs...)
}

func (s *service) sweepTenant(ctx context.Context, store stores.Blobs, tenant string, now time.Time) error {
	refs, err := store.Jobs(tenant)
	for _, ref := range refs {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		err = errors.Join(err, s.sweepJob(ctx, store, ref, now))
	}
	uploads, settled := store.Uploads(tenant), now.Add(-settle)
	return errors.Join(err,
		s.sweepImages(ctx, store, tenant, now), s.drives(tenant).Sweep(ctx, s.load, store, now, settled), setupcache.Prune(store, tenant, now),
		uploads.DropDrafts(settled), uploads.Expire(now.Add(-keepFor)),
		store.History(tenant).DropDrafts(settled), kept.SnapshotFiles(store, tenant).DropDrafts(settled))
}

// sweepJob removes the files of a submission that was refused, and those of an ended job that a stale executor
// wrote, or that lay in a store which was away.
func (s *service) sweepJob(ctx context.Context, store stores.Blobs, ref events.Ref, now time.Time) error {
	// A submission leaves the inbox only after it is in the log, so in this order it cannot be missed.
	queued, err := s.bus.Last(ctx, bus.Inbox, bus.InboxSubject(ref))
	if err != nil || queued != nil {
		return err
	}
	switch j, err := s.logs.Load(ctx, ref); {
	case err != nil:
		return err
	case j.Phase == events.PhaseDone:
		return remove(store, ref, j.Cleanup, now)
	case !j.Exists():
		// File by file, since the same job may be submitted anew just now, which renews those that it needs.
		return errors.Join(store.Job(ref).Expire(now.Add(-settle)), store.Checkpoints(ref).Expire(now.Add(-settle)))
	default:
		return nil
	}
}
