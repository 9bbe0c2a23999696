// Package blob stores files by digest, in a folder or in S3, in one copy or in several. A file is written
// once, is stored for good before its name is returned, and is verified as it is read.
package blob

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"path"
	"slices"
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
type Bucket struct {
	places []Place
	dir    string
	// scratch is a local folder, for files on their way to or from another place.
	scratch  string
	expiring bool
	batch    *batch
}

// Folder returns the bucket that a local folder is.
func Folder(dir string) Bucket { return New("", Place{Backend: directory{root: dir}}) }

// New returns the top of a store that has a copy in each of the places.
func New(scratch string, places ...Place) Bucket { return Bucket{places: places, scratch: scratch} }

// Failing returns a bucket that answers every call with err.
func Failing(err error) Bucket { return New("", Place{Backend: Unreachable(err)}) }

// In returns a bucket within this one.
func (b Bucket) In(names ...string) Bucket {
	b.batch = nil // which is of one folder
	for _, name := range names {
		var err error
		if b.dir, err = b.key(name); err != nil {
			return Failing(err)
		}
	}
	return b
}

// Expiring returns the bucket as one whose files expire, so that storing a file again renews it.
func (b Bucket) Expiring() Bucket {
	b.expiring = true
	return b
}

// key returns the key by which a backend knows a file of the bucket.
func (b Bucket) key(name string) (string, error) {
	if !fs.ValidPath(name) || name == "." {
		return "", fmt.Errorf("%q is not a name in a store", name)
	}
	return path.Join(b.dir, name), nil
}

const digestPrefix = "sha256:"

func (b Bucket) keyOf(digest string) (string, error) {
	if !events.ValidDigest(digest) {
		return "", fmt.Errorf("%q is not a digest: %w", digest, fs.ErrNotExist)
	}
	return b.key(strings.TrimPrefix(digest, digestPrefix))
}

// local returns the folder that the bucket is, if it is no more than that.
func (b Bucket) local() (directory, bool) {
	d, ok := b.places[0].Backend.(directory)
	return d, ok && len(b.places) == 1
}

// Open reads a blob. The read that reaches its end fails if the bytes are not what the digest says. Of
// several copies it takes one that is whole.
func (b Bucket) Open(digest string) (io.ReadCloser, error) {
	if digest == Empty.Digest {
		return io.NopCloser(bytes.NewReader(nil)), nil
	}
	key, err := b.keyOf(digest)
	if err != nil {
		return nil, err
	}
	if len(b.places) == 1 {
		return openVerifying(b.places[0], key, digest)
	}
	whole, err := b.fetch(key, digest)
	if err != nil {
		return nil, err
	}
	return spooled{whole.Reader(), whole}, nil
}

func openVerifying(from Backend, key, digest string) (io.ReadCloser, error) {
	r, err := from.Open(key)
	if err != nil {
		return nil, err
	}
	return &verifier{ReadCloser: r, sum: sha256.New(), digest: digest}, nil
}

// Read returns a whole blob.
func (b Bucket) Read(digest string) ([]byte, error) { return readAll(b.Open(digest)) }

func readAll(r io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

// Send copies a blob to w. If it is damaged, that shows only at the end.
func (b Bucket) Send(w io.Writer, digest string) error {
	r, err := b.Open(digest)
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.Copy(w, r)
	return err
}

// Verify reads a blob to its end.
func (b Bucket) Verify(digest string) error { return b.Send(io.Discard, digest) }

// Rehearse gives w what fill makes of the bucket's files, and nothing if any is lost. Local files are read
// twice for that. Others are read once, and the result waits on the local disk.
func (b Bucket) Rehearse(w io.Writer, fill func(io.Writer) error) error {
	if _, ok := b.local(); ok || b.scratch == "" {
		if err := fill(io.Discard); err != nil {
			return err
		}
		return fill(w)
	}
	d := b.spool()
	defer d.discard()
	if err := fill(d); err != nil {
		return err
	}
	_, err := io.Copy(w, d.Reader())
	return err
}

// Stat returns the blob that has a digest.
func (b Bucket) Stat(digest string) (events.Blob, error) {
	if digest == Empty.Digest {
		return Empty, nil
	}
	key, err := b.keyOf(digest)
	if err != nil {
		return events.Blob{}, err
	}
	found, err := gather(b, func(p Place) (Entry, error) { return p.Stat(key) })
	if len(found) == 0 {
		return events.Blob{}, err
	}
	size := found[0].Size
	if slices.ContainsFunc(found, func(e Entry) bool { return e.Size != size }) {
		whole, err := b.fetch(key, digest)
		if err != nil {
			return events.Blob{}, err
		}
		defer whole.discard()
		size = whole.size
	}
	return events.Blob{Digest: digest, Size: size}, nil
}

// Named returns the file that PutNamed stored.
func (b Bucket) Named(name string) ([]byte, error) {
	versions, err := b.Versions(name)
	if err != nil {
		return nil, err
	}
	return versions[0], nil
}

// Versions returns what the copies hold under a name, the most widely held first. There is more than one
// only if a copy is damaged, or kept a write that was never acknowledged.
func (b Bucket) Versions(name string) ([][]byte, error) {
	key, err := b.key(name)
	if err != nil {
		return nil, err
	}
	found, err := gather(b, func(p Place) ([]byte, error) { return readAll(p.Open(key)) })
	if len(found) == 0 {
		return nil, err
	}
	var versions [][]byte
	holders := map[string]int{}
	for _, data := range found {
		if holders[string(data)]++; holders[string(data)] == 1 {
			versions = append(versions, data)
		}
	}
	slices.SortStableFunc(versions, func(x, y []byte) int { return holders[string(y)] - holders[string(x)] })
	return versions, nil
}

// Names lists, in order, the files that PutNamed stored, and the buckets within, whose names start with a
// prefix. It needs only so many copies that it cannot miss a write that was acknowledged.
func (b Bucket) Names(prefix string) ([]string, error) {
	entries, err := b.list(prefix)
	var names []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name, ".") {
			names = append(names, entry.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// Digests lists the blobs, in order.
func (b Bucket) Digests() ([]string, error) {
	names, err := b.Names("")
	for i, name := range names {
		names[i] = digestPrefix + name
	}
	return slices.DeleteFunc(names, func(digest string) bool { return !events.ValidDigest(digest) }), err
}

func (b Bucket) list(prefix string) ([]Entry, error) {
	lists := make([][]Entry, len(b.places))
	errs := b.each(func(i int, p Place) (err error) {
		lists[i], err = p.List(b.dir, prefix)
		return err
	})
	if b.regions(func(i int) bool { return errs[i] != nil }) >= b.needed() {
		return nil, errors.Join(errs...)
	}
	return slices.Concat(lists...), nil
}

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
