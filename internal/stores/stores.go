// Package stores finds the buckets of a job, among the stores that the operator named.
package stores

import (
	"path/filepath"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/pkg/events"
)

// Set is every store that one service can reach.
type Set struct {
	blobs   blob.Store
	archive blob.Archive
}

// Local returns the stores of a data directory.
func Local(blobs, evidence string) *Set {
	return &Set{blobs: blob.Store(blobs), archive: blob.Archive(evidence)}
}

// Uploads holds what a tenant's callers sent to the named blob store, until it expires.
func (s *Set) Uploads(tenant, _ string) blob.Bucket { return s.blobs.Uploads(tenant) }

// Job holds a job's inputs, and its logs, patch and artifacts on their way to the evidence.
func (s *Set) Job(job events.Ref, _ events.Stores) blob.Bucket { return s.blobs.Job(job) }

// Checkpoints holds a job's layers.
func (s *Set) Checkpoints(job events.Ref, _ events.Stores) blob.Bucket {
	return s.blobs.Checkpoints(job)
}

// Evidence holds every file of a job's bundles by digest, and its receipt by name.
func (s *Set) Evidence(job events.Ref, _ events.Stores) blob.Bucket { return s.archive.Job(job) }

// History holds, by name, what is kept of a tenant's finished jobs in the named blob store.
func (s *Set) History(tenant, _ string) blob.Bucket {
	return blob.Folder(filepath.Join(string(s.blobs), tenant, "history"))
}

// Keys holds the public keys.
func (s *Set) Keys() blob.Bucket { return s.archive.Keys() }

// Blobs is the data directory's store of working files.
func (s *Set) Blobs() blob.Store { return s.blobs }
