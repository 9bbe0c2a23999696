// Package oci reads OCI and Docker images, wherever they lie. It trusts no source: whatever it returns has been
// checked against the digest by which it was asked for.
package oci

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/triplane-run/triplane/internal/blob"
)

// Source gives an image's files by digest, unchecked. One that it lacks is an Error of the kind NotFound.
type Source interface {
	// Manifest returns a manifest or an index. It need read no more than ReadDocument does.
	Manifest(ctx context.Context, digest string) ([]byte, error)
	// Blob opens a config or a layer.
	Blob(ctx context.Context, digest string) (io.ReadCloser, error)
}

// Kind is a reason for which an image cannot be had.
type Kind int

// The kinds of Error.
const (
	// Unreachable is a registry that may answer another time.
	Unreachable Kind = iota
	NotFound
	// Denied is the registry's refusal, and Forbidden our own: of its address, its certificate or its lack of one.
	Denied
	Forbidden
	WrongPlatform
	NotAnImage
	TooLarge
	Corrupt
)

// Error is fit to show to the job's submitter: it holds no credential, and none of a server's own words.
type Error struct {
	Kind    Kind
	Message string
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an Error.
func Errorf(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// Is reports whether err is an Error of a kind.
func Is(err error, kind Kind) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Kind == kind
}

// Lasting reports whether err would be the same another time.
func Lasting(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Kind != Unreachable
}

// ReadDocument reads a manifest or an index, of the size that registries are bound to take.
func ReadDocument(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(largestManifest)+1))
	if len(data) > int(largestManifest) {
		return nil, Errorf(TooLarge, "its manifest is larger than %s", largestManifest)
	}
	if bytes.Count(data, []byte(",")) > mostValues {
		return nil, Errorf(TooLarge, "its manifest has more than %d values", mostValues)
	}
	return data, err
}

// Stored returns the source of an imported image, whose files are the blobs of a bucket.
func Stored(bucket blob.Bucket) Source { return stored{bucket} }

type stored struct{ bucket blob.Bucket }

func (s stored) Manifest(ctx context.Context, digest string) ([]byte, error) {
	r, err := s.Blob(ctx, digest)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := ReadDocument(r)
	if errors.Is(err, blob.ErrCorrupt) {
		return nil, corrupt(digest)
	}
	return data, err
}

func (s stored) Blob(_ context.Context, digest string) (io.ReadCloser, error) {
	r, err := s.bucket.Open(digest)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, Errorf(NotFound, "its file %s is not in the store: import it again", digest)
	}
	return r, err
}

func corrupt(digest string) error {
	return Errorf(Corrupt, "its file %s does not match that digest, so the image is damaged or was tampered with: push or import it again", digest)
}
