package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/config"
)

// Store is the blob.Backend of a bucket, or of the part of one under a prefix.
type Store struct {
	at config.S3
	// patient is the client for calls that may be silent for long.
	client, patient minio.Core
	gate            *gate
	// partSize is the most that one request carries, unless a file would then have too many parts.
	partSize int64

	lock config.Lock
	// lockable is what the bucket said of its object lock, once it has been asked.
	lockable atomic.Pointer[bool]
}

// Open returns a store that signs its own requests. It sends none yet.
func Open(c *config.Config, at config.S3, lock config.Lock) (*Store, error) {
	s := &Store{at: at, lock: lock, partSize: partSize, gate: &gate{endpoint: at.Endpoint}}
	var err error
	if s.gate.next, err = newTransport(at, stall); err != nil {
		return nil, err
	}
	patient, err := newTransport(at, longStall)
	if err != nil {
		return nil, err
	}
	if s.client.Client, err = newClient(at, &secret{c, at.Credential}, s.gate, tries); err != nil {
		return nil, err
	}
	s.patient.Client, err = newClient(at, &secret{c, at.Credential}, patient, tries)
	return s, err
}

func (s *Store) object(key string) string { return path.Join(s.at.Prefix, key) }

// folder is what starts the name of each object in one.
func (s *Store) folder(dir string) string { return strings.TrimPrefix(s.object(dir)+"/", "/") }

// call makes requests about an object. Of their errors it lets only S3's own word say that a file is missing.
// The transport bounds them in time.
func (s *Store) call(object string, requests func(context.Context) error) error {
	err := s.gate.pass()
	if err == nil {
		err = requests(context.Background())
	}
	if err == nil {
		return nil
	}
	where := fmt.Sprintf("%s/%s/%s", strings.TrimSuffix(s.at.Endpoint, "/"), s.at.Bucket, object)
	switch code(err) {
	case minio.NoSuchKey:
		return fmt.Errorf("%s: %w", where, fs.ErrNotExist)
	case minio.PreconditionFailed:
		return fmt.Errorf("%s: %w", where, fs.ErrExist)
	default:
		return fmt.Errorf("%s: %s", where, err.Error())
	}
}

func code(err error) string {
	answer, _ := errors.AsType[minio.ErrorResponse](err)
	if answer.Code == minio.NoSuchKey && answer.XMLName.Local == "" {
		return "" // the client's guess at a 404 that did not come from S3, but from a proxy in front of it
	}
	return answer.Code
}

// Open implements blob.Backend.
func (s *Store) Open(key string) (body io.ReadCloser, err error) {
	err = s.call(s.object(key), func(ctx context.Context) (err error) {
		body, _, _, err = s.client.GetObject(ctx, s.at.Bucket, s.object(key), minio.GetObjectOptions{})
		return err
	})
	return body, err
}

// Stat implements blob.Backend. It reads a byte, as the answer to a HEAD does not tell a missing file from
// a missing bucket.
func (s *Store) Stat(key string) (blob.Entry, error) {
	entry := blob.Entry{Name: path.Base(key)}
	err := s.call(s.object(key), func(ctx context.Context) error {
		var first minio.GetObjectOptions
		first.Set("Range", "bytes=0-0")
		body, info, header, err := s.client.GetObject(ctx, s.at.Bucket, s.object(key), first)
		if minio.ToErrorResponse(err).StatusCode == http.StatusRequestedRangeNotSatisfiable {
			return nil // it is empty
		}
		if err != nil {
			return err
		}
		defer body.Close()
		_, _ = io.CopyN(io.Discard, body, 2) // to its end, so that the connection can be used again
		entry.Size, entry.Modified = info.Size, info.LastModified
		if _, whole, partial := strings.Cut(header.Get("Content-Range"), "/"); partial {
			entry.Size, err = strconv.ParseInt(whole, 10, 64)
		}
		return err
	})
	return entry, err
}

// List implements blob.Backend.
func (s *Store) List(dir, prefix string) ([]blob.Entry, error) {
	objects, err := s.list(minio.ListObjectsOptions{Prefix: s.folder(dir) + prefix})
	var entries []blob.Entry
	for _, o := range objects {
		if name, isFolder := strings.CutSuffix(strings.TrimPrefix(o.Key, s.folder(dir)), "/"); name != "" {
			entries = append(entries, blob.Entry{Name: name, Folder: isFolder, Size: o.Size, Modified: o.LastModified})
		}
	}
	return entries, err
}

func (s *Store) list(options minio.ListObjectsOptions) ([]minio.ObjectInfo, error) {
	var objects []minio.ObjectInfo
	err := s.call(options.Prefix, func(ctx context.Context) error {
		for o := range s.client.ListObjectsIter(ctx, s.at.Bucket, options) {
			if o.Err != nil {
				return errors.New(o.Err.Error())
			}
			objects = append(objects, o)
		}
		return nil
	})
	return objects, err
}

// Remove implements blob.Backend. It deletes every version, where a plain delete would only hide them.
func (s *Store) Remove(key string) error {
	return s.eachVersion(key, func(ctx context.Context, o minio.ObjectInfo) error {
		return s.client.RemoveObject(ctx, s.at.Bucket, o.Key, minio.RemoveObjectOptions{VersionID: o.VersionID})
	})
}

// eachVersion visits, a few at a time, those of a file or of all the files in a folder.
func (s *Store) eachVersion(key string, visit func(context.Context, minio.ObjectInfo) error) error {
	versions, err := s.list(minio.ListObjectsOptions{Prefix: s.object(key), Recursive: true, WithVersions: true})
	if err != nil {
		return err
	}
	var visits errgroup.Group
	visits.SetLimit(8)
	for _, o := range versions {
		if o.Key == s.object(key) || strings.HasPrefix(o.Key, s.folder(key)) {
			visits.Go(func() error { return s.call(o.Key, func(ctx context.Context) error { return visit(ctx, o) }) })
		}
	}
	return visits.Wait()
}
