package blob

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

// Store is the folder of working files, which last as long as a job needs them.
type Store string

// Uploads holds what a tenant's callers sent, until it expires.
func (s Store) Uploads(tenant string) Bucket {
	return Bucket{filepath.Join(string(s), tenant, "uploads")}
}

// Job holds a job's inputs, and its logs, patch and artifacts on their way to the evidence.
func (s Store) Job(job events.Ref) Bucket {
	return Bucket{filepath.Join(string(s), job.Tenant, "jobs", job.ID)}
}

// Checkpoints holds a job's layers. They are not redacted, and never become evidence.
func (s Store) Checkpoints(job events.Ref) Bucket {
	return Bucket{filepath.Join(string(s), job.Tenant, "checkpoints", job.ID)}
}

// Idle lists the jobs that have a bucket to which nothing was added since a time.
func (s Store) Idle(since time.Time) ([]events.Ref, error) {
	var jobs []events.Ref
	for _, kind := range []string{"jobs", "checkpoints"} {
		paths, err := s.older("*/"+kind+"/*", since)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			jobs = append(jobs, events.Ref{Tenant: filepath.Dir(filepath.Dir(path)), ID: filepath.Base(path)})
		}
	}
	return jobs, nil
}

// ExpireUploads deletes what was uploaded before a time. A job keeps its own share of each.
func (s Store) ExpireUploads(before time.Time) error {
	paths, err := s.older("*/uploads/*", before)
	for _, path := range paths {
		err = errors.Join(err, os.RemoveAll(filepath.Join(string(s), path)))
	}
	return err
}

func (s Store) older(pattern string, than time.Time) ([]string, error) {
	root := os.DirFS(string(s))
	paths, err := fs.Glob(root, pattern)
	var old []string
	for _, path := range paths {
		if info, err := fs.Stat(root, path); err == nil && info.ModTime().Before(than) {
			old = append(old, path)
		}
	}
	return old, err
}

// Archive is the folder of sealed evidence. Only the evidence service writes to it.
type Archive string

// Keys holds the public key, by name.
func (a Archive) Keys() Bucket { return Bucket{filepath.Join(string(a), ".keys")} }

// PublicKey is the name of the key in Keys.
const PublicKey = "signing.pub"

// Job holds every file of a job's bundles by digest, and its receipt by name.
func (a Archive) Job(job events.Ref) Bucket {
	return Bucket{filepath.Join(string(a), job.Tenant, job.ID)}
}
