package cleanup

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/oci/imports"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
)

// sweepImages removes the files of a tenant's imported images that have no name, and that no job needs.
func (s *service) sweepImages(ctx context.Context, store stores.Blobs, tenant string, now time.Time) error {
	digests, err := store.Images(tenant)
	if err != nil || len(digests) == 0 {
		return err
	}
	// A job finds its image by a name, so in this order an image cannot pass unseen from one to the other.
	named, err := imports.Of(ctx, s.bus, tenant)
	if err != nil {
		return err
	}
	for _, digest := range digests {
		if slices.ContainsFunc(named, func(i events.Import) bool { return i.Image.Digest == digest }) {
			continue
		}
		needed, failure := anyJobHolds(store, tenant, digest)
		if failure == nil && !needed {
			// File by file, since it may be imported anew just now.
			failure = store.Image(tenant, digest).Expire(now.Add(-settle))
		}
		err = errors.Join(err, failure)
	}
	return err
}

// anyJobHolds looks for an image's manifest, which intake puts among a job's files before the job is logged.
func anyJobHolds(store stores.Blobs, tenant, digest string) (bool, error) {
	refs, err := store.Jobs(tenant)
	if err != nil {
		return false, err
	}
	for _, ref := range refs {
		if _, err := store.Job(ref).Stat(digest); !blob.Lost(err) {
			return err == nil, err
		}
	}
	return false, nil
}
