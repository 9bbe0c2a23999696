// Package stores finds the buckets of a job, among the stores that the operator named.
package stores

import (
	"crypto/hpke"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/blob/s3"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Set is every store that one service can reach. The empty name is the data directory's. A store that is
// unknown, or cannot be opened, fails each call with an error that is not blob.Lost.
type Set struct {
	scratch      string
	blobs        map[string]blob.Bucket
	destinations map[string]*Destination
	// lenders are the blob stores in S3. key is that of a Set which borrows from them.
	lenders map[string]*s3.Store
	key     hpke.PrivateKey
	// borrowed opens each store that it borrows from again, on behalf of one job.
	borrowed map[string]func(events.Ref) blob.Bucket
}

// Local returns the stores of a data directory.
func Local(blobs, evidence string) *Set { return Open(&config.Config{}, blobs, evidence) }

// Open returns the stores of a config and of a data directory. It reads no credential until one is used.
func Open(c *config.Config, blobs, evidence string) *Set {
	s := newSet(blobs)
	for name, store := range c.Stores.Blobs {
		s.blobs[name] = blob.New(s.scratch, place(store, func(at config.S3) (*s3.Store, error) {
			lender, err := s3.Open(c, at, config.NoLock)
			s.lenders[name] = lender
			return lender, err
		}))
	}
	s.destinations[""] = &Destination{Top: blob.Folder(evidence)}
	for name, settings := range c.Stores.Evidence {
		var places []blob.Place
		for _, store := range settings.Copies {
			places = append(places, place(store, func(at config.S3) (*s3.Store, error) { return s3.Open(c, at, settings.Lock) }))
		}
		if len(places) == 0 {
			s.destinations[""].Tended, s.destinations[""].Expires = settings.Expire, settings.Expire
			continue
		}
		s.destinations[name] = &Destination{Name: name, Top: blob.New(s.scratch, places...), Tended: true, Expires: settings.Expire}
	}
	return s
}

func newSet(blobs string) *Set {
	return &Set{
		scratch: filepath.Join(blobs, ".scratch"), blobs: map[string]blob.Bucket{"": blob.Folder(blobs)},
		destinations: map[string]*Destination{}, lenders: map[string]*s3.Store{},
	}
}

func place(store config.Store, open func(config.S3) (*s3.Store, error)) blob.Place {
	if store.S3 == nil {
		return blob.Place{Backend: blob.Mount(store.Dir), Region: store.Region}
	}
	backend, err := open(*store.S3)
	if err != nil {
		return blob.Place{Backend: blob.Unreachable(fmt.Errorf("the bucket %s: %w", store.S3.Bucket, err)), Region: store.Region}
	}
	return blob.Place{Backend: backend, Region: store.Region}
}

// Blobs returns the named store of working files.
func (s *Set) Blobs(name string) Blobs {
	if top, ok := s.blobs[name]; ok {
		return Blobs{top}
	}
	return Blobs{blob.Failing(fmt.Errorf("this server's config has no blob store named %q", name))}
}

// BlobNames lists the stores of working files.
func (s *Set) BlobNames() []string { return slices.Sorted(maps.Keys(s.blobs)) }

// Uploads holds what a tenant's callers sent to the named blob store, until it expires. Here the empty name
// is the default store's, wherever that is.
func (s *Set) Uploads(tenant, name string) blob.Bucket {
	if name == "" || name == config.DefaultStore {
		name = ""
		if _, named := s.blobs[config.DefaultStore]; named {
			name = config.DefaultStore
		}
	}
	return s.Blobs(name).Uploads(tenant)
}

// Job holds a job's inputs, and its logs, patch and artifacts on their way to the evidence.
func (s *Set) Job(job events.Ref, at events.Stores) blob.Bucket { return s.Blobs(at.Blobs).Job(job) }

// Checkpoints holds a job's layers. They are not redacted, and never become evidence.
func (s *Set) Checkpoints(job events.Ref, at events.Stores) blob.Bucket {
	return s.Blobs(at.Blobs).Checkpoints(job)
}

// Image holds the files of an image that a tenant imported, for as long as it has a name or a job needs it.
func (s *Set) Image(tenant string, image events.Image) blob.Bucket {
	return s.Blobs(image.Store).Image(tenant, image.Digest)
}

// History holds, by name, what is kept of a tenant's finished jobs in the named blob store.
func (s *Set) History(tenant, name string) blob.Bucket { return s.Blobs(name).History(tenant) }

// Evidence holds every file of a job's bundles by digest, and its receipt by name.
func (s *Set) Evidence(job events.Ref, at events.Stores) blob.Bucket {
	return s.Destination(at.Evidence).Job(job)
}

// Destination returns the named store of evidence.
func (s *Set) Destination(name string) *Destination {
	if d, ok := s.destinations[name]; ok {
		return d
	}
	return &Destination{Name: name, Top: blob.Failing(fmt.Errorf("this server's config has no evidence destination named %q", name))}
}

// Destinations lists the stores of evidence: the built-in one first, and the data directory last.
func (s *Set) Destinations() []*Destination {
	rank := map[string]int{contract.BuiltInDestination: -1, "": 1}
	var all []*Destination
	for _, name := range slices.Sorted(maps.Keys(s.destinations)) {
		all = append(all, s.destinations[name])
	}
	slices.SortStableFunc(all, func(a, b *Destination) int { return rank[a.Name] - rank[b.Name] })
	return all
}
