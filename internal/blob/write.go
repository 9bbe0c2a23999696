package blob

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

// Write stores what fill writes. If fill fails, nothing is stored.
func (b Bucket) Write(fill func(io.Writer) error) (events.Blob, error) {
	d := &draft{dir: b.dir}
	defer d.discard()
	sum := sha256.New()
	buffer := bufio.NewWriterSize(io.MultiWriter(d, sum), 64<<10)
	if err := fill(buffer); err != nil {
		return events.Blob{}, err
	}
	if err := buffer.Flush(); err != nil {
		return events.Blob{}, err
	}
	if d.size == 0 {
		return Empty, nil
	}
	stored := events.Blob{Digest: events.Digest(sum.Sum(nil)), Size: d.size}
	path, err := b.path(stored.Digest)
	if err != nil {
		return events.Blob{}, err
	}
	return stored, d.commit(path)
}

// Put stores all that r holds.
func (b Bucket) Put(r io.Reader) (events.Blob, error) {
	return b.Write(func(w io.Writer) error {
		_, err := io.Copy(w, r)
		return err
	})
}

// PutBytes stores data.
func (b Bucket) PutBytes(data []byte) (events.Blob, error) { return b.Put(bytes.NewReader(data)) }

// Copy stores, and so verifies, a blob of another bucket, unless this one has it.
func (b Bucket) Copy(from Bucket, digest string) error {
	if _, err := b.Stat(digest); err == nil {
		return nil
	}
	r, err := from.Open(digest)
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = b.Put(r)
	return err
}

// Share makes a blob of another bucket in the same store part of this one, without copying it.
func (b Bucket) Share(from Bucket, digest string) error {
	if digest == Empty.Digest {
		return nil
	}
	source, err := from.path(digest)
	if err != nil {
		return err
	}
	if err := makeDir(b.dir); err != nil {
		return err
	}
	if err := os.Chtimes(source, time.Time{}, time.Now()); err != nil {
		return err
	}
	return link(source, filepath.Join(b.dir, filepath.Base(source)))
}

// TempDir makes a folder that goes with the bucket, if its user does not get to remove it.
func (b Bucket) TempDir() (string, error) {
	if err := makeDir(b.dir); err != nil {
		return "", err
	}
	return os.MkdirTemp(b.dir, ".scratch-")
}

// PutNamed stores data under a name, for a reader who knows no digest. The first writer wins, and
// each gets back what is stored.
func (b Bucket) PutNamed(name string, data []byte) ([]byte, error) {
	d := &draft{dir: b.dir}
	defer d.discard()
	if _, err := d.Write(data); err != nil {
		return nil, err
	}
	if err := d.commit(filepath.Join(b.dir, name)); err != nil {
		return nil, err
	}
	return b.Named(name)
}

// Ensure returns the file with a name, and first stores what create gives if there is none. Processes that
// start at once all get the same.
func (b Bucket) Ensure(name string, create func() ([]byte, error)) ([]byte, error) {
	data, err := b.Named(name)
	if !Lost(err) {
		return data, err
	}
	if data, err = create(); err != nil {
		return nil, err
	}
	return b.PutNamed(name, data)
}

// draft is a file that has no name yet. It is made by the first write.
type draft struct {
	dir  string
	file *os.File
	size int64
}

func (d *draft) Write(p []byte) (n int, err error) {
	if d.file == nil {
		if err := makeDir(d.dir); err != nil {
			return 0, err
		}
		if d.file, err = os.CreateTemp(d.dir, ".draft-"); err != nil {
			return 0, err
		}
	}
	n, err = d.file.Write(p)
	d.size += int64(n)
	return n, err
}

func (d *draft) commit(path string) error {
	if err := errors.Join(d.file.Chmod(0o400), d.file.Sync()); err != nil {
		return err
	}
	return link(d.file.Name(), path)
}

func (d *draft) discard() {
	if d.file != nil {
		d.file.Close()
		os.Remove(d.file.Name())
	}
}

// link gives a file a name, and unlike a rename never replaces what has it.
func link(file, name string) error {
	err := os.Link(file, name)
	if errors.Is(err, fs.ErrExist) {
		// Expiry counts from the last time that somebody wanted the file.
		err = os.Chtimes(name, time.Time{}, time.Now())
	}
	if err != nil {
		return err
	}
	return syncDir(filepath.Dir(name))
}

// makeDir makes a folder and its parents so that they survive a power cut.
func makeDir(dir string) error {
	err := os.Mkdir(dir, 0o700)
	if errors.Is(err, fs.ErrNotExist) {
		if err := makeDir(filepath.Dir(dir)); err != nil {
			return err
		}
		err = os.Mkdir(dir, 0o700)
	}
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	default:
		return syncDir(filepath.Dir(dir))
	}
}

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}
