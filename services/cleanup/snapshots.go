package cleanup

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/kept"
	"github.com/triplane-run/triplane/internal/stores"
)

// keepSnapshots expires snapshots, and removes the files that none needs, until ctx ends. A tenant's round
// comes when a record has changed or an expiry is due, and otherwise with the sweep.
func (s *service) keepSnapshots(ctx context.Context) {
	type round struct {
		last         uint64
		changed, due time.Time
	}
	rounds := map[string]round{}
	for pause := time.Second; bus.Pause(ctx, pause); {
		began := time.Now()
		for _, tenant := range s.config.TenantNames() {
			r, now := rounds[tenant], time.Now()
			last, err := kept.Sandboxes(s.bus, tenant).Version(ctx)
			if err != nil || last == r.last && now.Before(r.due) {
				continue
			}
			if last != r.last {
				r.changed = now
			}
			due, err := s.tidySnapshots(ctx, tenant, now, now.Sub(r.changed)/4)
			if err != nil {
				due = now.Add(time.Minute)
			}
			if err != nil && ctx.Err() == nil && !errors.Is(err, errBackup) {
				s.bus.Log.Warn().Err(err).Str("tenant", tenant).Msg("could not remove old snapshots, and will try again")
			}
			rounds[tenant] = round{last, r.changed, due}
		}
		pause = max(2*time.Second, 20*time.Since(began))
	}
}

// tidySnapshots does one tenant's round, and returns when the next is due. A file that a job still has is
// looked at again after a while, which grows because a job may wait for days.
func (s *service) tidySnapshots(ctx context.Context, tenant string, now time.Time, while time.Duration) (due time.Time, _ error) {
	table := kept.Sandboxes(s.bus, tenant)
	sandboxes, err := table.All(ctx)
	due = now.Add(sweepEvery)
	for _, sandbox := range sandboxes {
		err = errors.Join(err, s.expireSnapshots(ctx, table, sandbox, now))
		for _, snapshot := range sandbox.Snapshots {
			if !snapshot.Expired(now) && snapshot.ExpiresAt.Before(due) {
				due = snapshot.ExpiresAt
			}
		}
	}
	for _, name := range s.stores.BlobNames() {
		spared, failure := s.collectSnapshots(ctx, table, name)
		if err = errors.Join(err, failure); spared && while < due.Sub(now) {
			due = now.Add(while)
		}
	}
	return due, err
}

// expireSnapshots also drops the record of a sandbox that never came to be.
func (s *service) expireSnapshots(ctx context.Context, table kept.Table[kept.Sandbox], seen kept.Sandbox, now time.Time) (err error) {
	switch {
	case seen.Head == "":
		_, err = table.Delete(ctx, seen.Key, func(sandbox kept.Sandbox) error {
			holder, err := kept.Loader(s.load).Holds(ctx, table.Tenant, sandbox)
			if err == nil && (holder != "" || sandbox.Head != "") {
				return kept.ErrUnchanged
			}
			return err
		})
	case len(seen.Live(now)) < len(seen.Snapshots):
		_, err = table.Update(ctx, seen.Key, func(sandbox *kept.Sandbox, exists bool) error {
			if sandbox.Snapshots = sandbox.Live(now); !exists {
				return kept.ErrUnchanged
			}
			return nil
		})
	}
	return err
}

// collectSnapshots removes the files in one store that no snapshot names. It reports whether it spared any for a job.
func (s *service) collectSnapshots(ctx context.Context, table kept.Table[kept.Sandbox], name string) (spared bool, _ error) {
	store := s.stores.Blobs(name)
	files := kept.SnapshotFiles(store, table.Tenant)
	digests, err := files.Digests()
	if err == nil {
		digests, err = unnamed(ctx, table, digests)
	}
	if err != nil || len(digests) == 0 {
		return false, err
	}
	// A file passes from a job to a record, and the job keeps its copy until then. So in this order it cannot be missed.
	began, all := time.Now(), len(digests)
	if digests, err = unheld(store, table.Tenant, digests); err == nil {
		spared = len(digests) < all
		digests, err = unnamed(ctx, table, digests)
	}
	if err == nil {
		err = s.unlessBackingUp(ctx)
	}
	for i := 0; err == nil && i < len(digests); i++ {
		err = files.ExpireBlob(digests[i], began)
	}
	return spared, err
}

func unnamed(ctx context.Context, table kept.Table[kept.Sandbox], digests []string) (rest []string, _ error) {
	if len(digests) == 0 {
		return nil, nil
	}
	sandboxes, err := table.All(ctx)
	named := map[string]bool{}
	for _, sandbox := range sandboxes {
		for _, snapshot := range sandbox.Snapshots {
			for _, f := range snapshot.Files() {
				named[f.Digest] = true
			}
		}
	}
	return without(digests, named), err
}

func unheld(store stores.Blobs, tenant string, digests []string) ([]string, error) {
	refs, err := store.Jobs(tenant)
	held := map[string]bool{}
	for _, ref := range refs {
		for _, bucket := range []blob.Bucket{store.Job(ref), store.Checkpoints(ref)} {
			has, failure := bucket.Digests()
			for _, digest := range has {
				held[digest] = true
			}
			err = errors.Join(err, failure)
		}
	}
	return without(digests, held), err
}

func without(digests []string, set map[string]bool) []string {
	return slices.DeleteFunc(digests, func(digest string) bool { return set[digest] })
}
