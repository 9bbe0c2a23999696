package executor

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/oci"
	"github.com/triplane-run/triplane/internal/oci/registry"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// imageOf returns nil for the host image. The job's ID is empty for a pull that no job asked for.
func (e *Executor) imageOf(job events.Ref, fixed *events.Image) (*sandbox.Image, error) {
	if fixed == nil {
		return nil, nil
	}
	image := &sandbox.Image{Image: *fixed, Tenant: job.Tenant}
	if fixed.Imported {
		image.Source = imported(sync.OnceValue(func() blob.Bucket { return e.Stores.ImageFor(job, *fixed) }))
		return image, nil
	}
	var err error
	if image.Source, err = registry.Open(e.Config, fixed.Reference); err != nil {
		return nil, failure(events.ReasonImageInvalid, "the image's name %v", err)
	}
	return image, nil
}

// imported is an oci.Source that opens its bucket only if it is read.
type imported func() blob.Bucket

func (i imported) Manifest(ctx context.Context, digest string) ([]byte, error) {
	return oci.Stored(i()).Manifest(ctx, digest)
}

func (i imported) Blob(ctx context.Context, digest string) (io.ReadCloser, error) {
	return oci.Stored(i()).Blob(ctx, digest)
}

// tailPull answers a Tail of work.PullStream.
func (a *assignment) tailPull(t work.Tail) work.Chunk {
	ctx, cancel := context.WithTimeout(context.Background(), work.PullWait)
	defer cancel()
	if !t.Wait {
		cancel()
	}
	if _, over := a.streams.get(t.Name, t.Try, work.PullStream).Read(ctx, 0, 0); over || a.submission.Image == nil || a.Images == nil {
		return work.Chunk{Over: true}
	}
	return work.Chunk{Pull: a.Images.Pulling(&sandbox.Image{Image: *a.submission.Image, Tenant: a.job.Tenant})}
}

// manageImages answers intake, which has judged what the caller may see, pull and prune.
func (e *Executor) manageImages(r work.ImageRequest) (answer work.ImageAnswer) {
	var err error
	switch {
	case e.Images == nil && r.Pull != nil:
		err = failure(events.ReasonImageUnavailable, "the pool %s runs its sandboxes at a provider, and caches no images", e.Pool)
	case e.Images == nil:
	case r.Pull != nil:
		answer, err = e.prefetch(r.Tenant, r.Pull)
	case r.Prune != nil:
		answer.Images, err = e.Images.Prune(r.Tenant, func(image events.CachedImage) bool {
			return (r.Prune.Before.IsZero() || image.LastUsed.Before(r.Prune.Before)) &&
				(len(r.Prune.Digests) == 0 || slices.Contains(r.Prune.Digests, image.Digest))
		})
	default:
		answer.Images, err = e.Images.List(r.Tenant)
	}
	if f, ok := errors.AsType[*events.Failure](err); ok {
		return work.ImageAnswer{Failure: f}
	}
	if err != nil {
		return work.ImageAnswer{Failure: failure(events.ReasonPlatformFault, "%v", err)}
	}
	return answer
}

func (e *Executor) prefetch(tenant string, fixed *events.Image) (answer work.ImageAnswer, err error) {
	switch {
	case !events.ValidTenant(tenant):
		return answer, errors.New("a pull must name a tenant")
	case fixed.Imported && e.Stores.Borrows(fixed.Store):
		return answer, failure(events.ReasonImageUnavailable,
			"%s lies in S3, where an executor may read only what its jobs need: the first job that uses it will fetch it", fixed.Reference)
	}
	image, err := e.imageOf(events.Ref{Tenant: tenant}, fixed)
	if err != nil {
		return answer, err
	}
	cached, err := e.Images.Prefetch(e.shift.taking, image, work.ImageWait)
	if cached != nil {
		answer.Images = []events.CachedImage{*cached}
	} else if answer.Pull = e.Images.Pulling(image); answer.Pull == nil {
		answer.Pull = &events.Pull{Reference: fixed.Reference} // it is about to begin, or has just ended
	}
	return answer, err
}
