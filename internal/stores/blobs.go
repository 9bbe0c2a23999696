package stores

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/pkg/events"
)

// Blobs is the layout of a store of working files, which last as long as a job needs them.
type Blobs struct{ Top blob.Bucket }

// The folders of a tenant in which each job has a bucket.
const (
	jobs        = "jobs"
	checkpoints = "checkpoints"
)

// In this folder of a tenant each image has a bucket, named as a blob is: by its digest, without the prefix.
const (
	images       = "images"
	digestPrefix = "sha256:"
)

// Uploads is that of Set, in this store.
func (b Blobs) Uploads(tenant string) blob.Bucket { return b.Top.In(tenant, "uploads").Expiring() }

// Job is that of Set, in this store.
func (b Blobs) Job(job events.Ref) blob.Bucket { return b.Top.In(job.Tenant, jobs, job.ID) }

// Checkpoints is that of Set, in this store.
func (b Blobs) Checkpoints(job events.Ref) blob.Bucket {
	return b.Top.In(job.Tenant, checkpoints, job.ID)
}

// Drives holds a bucket for each of a tenant's drives.
func (b Blobs) Drives(tenant string) blob.Bucket { return b.Top.In(tenant, "drives") }

// Setups holds a bucket for each result in a tenant's setup cache.
func (b Blobs) Setups(tenant string) blob.Bucket { return b.Top.In(tenant, "setups") }

// History is that of Set, in this store.
func (b Blobs) History(tenant string) blob.Bucket { return b.Top.In(tenant, "history") }

// Kept holds, by digest, the files of a tenant's records of one kind, such as the layers of its snapshots. Each stays
// for as long as a record names it.
func (b Blobs) Kept(tenant, kind string) blob.Bucket {
	return b.Top.In(tenant, "kept", kind).Expiring()
}

// Image holds the files of one image that a tenant imported, by their digests.
func (b Blobs) Image(tenant, digest string) blob.Bucket {
	if !events.ValidDigest(digest) {
		return blob.Failing(fmt.Errorf("%q is not an image's digest", digest))
	}
	return b.Top.In(tenant, images, strings.TrimPrefix(digest, digestPrefix))
}

// Images lists the digests of a tenant's images that have files here.
func (b Blobs) Images(tenant string) ([]string, error) { return b.Top.In(tenant, images).Digests() }

// Tenants lists those that have files here.
func (b Blobs) Tenants() ([]string, error) { return tenants(b.Top) }

// Jobs lists those of a tenant that have a bucket here. One that was cleaned up has none.
func (b Blobs) Jobs(tenant string) ([]events.Ref, error) {
	return jobsIn(tenant, b.Top.In(tenant, jobs), b.Top.In(tenant, checkpoints))
}

func tenants(top blob.Bucket) ([]string, error) {
	names, err := top.Names("")
	return slices.DeleteFunc(names, func(name string) bool { return !events.ValidTenant(name) }), err
}

func jobsIn(tenant string, folders ...blob.Bucket) (refs []events.Ref, err error) {
	var ids []string
	for _, folder := range folders {
		names, failure := folder.Names("")
		ids, err = append(ids, names...), errors.Join(err, failure)
	}
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		if events.ValidID(id) {
			refs = append(refs, events.Ref{Tenant: tenant, ID: id})
		}
	}
	return refs, err
}

// Owner returns the job in one of whose two buckets a key of a blob store lies.
func Owner(key string) (events.Ref, bool) {
	parts := strings.Split(key, "/")
	if len(parts) != 4 || parts[1] != jobs && parts[1] != checkpoints || !plainName(parts[3]) {
		return events.Ref{}, false
	}
	return events.Ref{Tenant: parts[0], ID: parts[2]}, events.ValidTenant(parts[0]) && events.ValidID(parts[2])
}

// OfImage reports whether a key of a blob store is a file of a tenant's imported image.
func OfImage(key, tenant string, image *events.Image) bool {
	if image == nil || !image.Imported {
		return false
	}
	name, within := strings.CutPrefix(key, tenant+"/"+images+"/"+strings.TrimPrefix(image.Digest, digestPrefix)+"/")
	return within && events.ValidDigest(digestPrefix+name)
}

// plainName leaves out all that a server might take for a path.
func plainName(name string) bool {
	return name != "" && name[0] != '.' && !strings.ContainsFunc(name, func(r rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-", r)
	})
}
