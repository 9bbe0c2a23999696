// Package blob stores files by digest. A file is written once, is on disk before its name is returned,
// and is verified as it is read.
package blob

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/triplane-run/triplane/pkg/events"
)

// ErrCorrupt marks stored bytes that no longer match their digest. A missing file is fs.ErrNotExist.
var ErrCorrupt = errors.New("does not match its digest")

// Lost reports whether err means that reading the file again would not help.
func Lost(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrCorrupt) }

// Empty is the blob of no bytes. Every bucket holds it, at no cost.
var Empty = events.BlobOf(nil)

// Bucket is a set of files with one owner and one lifetime.
type Bucket struct{ dir string }

// Folder returns a bucket that belongs to no store.
func Folder(dir string) Bucket { return Bucket{dir} }

func (b Bucket) path(digest string) (string, error) {
	if !events.ValidDigest(digest) {
		return "", fmt.Errorf("%q is not a digest: %w", digest, fs.ErrNotExist)
	}
	return filepath.Join(b.dir, strings.TrimPrefix(digest, "sha256:")), nil
}

// Open reads a blob. The read that reaches its end fails if the bytes are not what the digest says.
func (b Bucket) Open(digest string) (io.ReadCloser, error) {
	if digest == Empty.Digest {
		return io.NopCloser(bytes.NewReader(nil)), nil
	}
	path, err := b.path(digest)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &verifier{ReadCloser: file, sum: sha256.New(), digest: digest}, nil
}

// Read returns a whole blob.
func (b Bucket) Read(digest string) ([]byte, error) {
	r, err := b.Open(digest)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

// Verify reads a blob to its end, for a caller that must know before it passes any of it on.
func (b Bucket) Verify(digest string) error {
	r, err := b.Open(digest)
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.Copy(io.Discard, r)
	return err
}

// Stat returns the blob that has a digest.
func (b Bucket) Stat(digest string) (events.Blob, error) {
	if digest == Empty.Digest {
		return Empty, nil
	}
	path, err := b.path(digest)
	if err != nil {
		return events.Blob{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return events.Blob{}, err
	}
	return events.Blob{Digest: digest, Size: info.Size()}, nil
}

// Named returns the file that PutNamed stored.
func (b Bucket) Named(name string) ([]byte, error) { return os.ReadFile(filepath.Join(b.dir, name)) }

// Names lists, in order, the files that PutNamed stored whose names start with a prefix.
func (b Bucket) Names(prefix string) ([]string, error) {
	entries, err := os.ReadDir(b.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, prefix) && !strings.HasPrefix(name, ".") {
			names = append(names, name)
		}
	}
	return names, err
}

// Delete removes one named file, if it is there.
func (b Bucket) Delete(name string) error { return os.RemoveAll(filepath.Join(b.dir, name)) }

// Remove deletes the bucket and all that it holds.
func (b Bucket) Remove() error { return os.RemoveAll(b.dir) }

type verifier struct {
	io.ReadCloser
	sum    hash.Hash
	digest string
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.ReadCloser.Read(p)
	v.sum.Write(p[:n])
	if errors.Is(err, io.EOF) && events.Digest(v.sum.Sum(nil)) != v.digest {
		return n, fmt.Errorf("the blob %s %w", v.digest, ErrCorrupt)
	}
	return n, err
}
