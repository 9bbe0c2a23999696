package blob

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

// draft returns a file for the bucket's content to be: in its own folder, if it has one.
func (b Bucket) draft() (*Draft, error) {
	if d, ok := b.local(); ok {
		return &Draft{dir: d.path(b.dir)}, d.present()
	}
	if u, ok := b.places[0].Backend.(*unreachable); ok && len(b.places) == 1 {
		return nil, u.err
	}
	return b.spool(), nil
}

func (b Bucket) spool() *Draft { return &Draft{dir: b.scratch, nameless: true} }

// Write stores what fill writes. If fill fails, nothing is stored.
func (b Bucket) Write(fill func(io.Writer) error) (events.Blob, error) {
	d, err := b.draft()
	if err != nil {
		return events.Blob{}, err
	}
	stored, err := d.fill(fill)
	if err != nil || stored == Empty {
		d.discard()
		return stored, err
	}
	key, _ := b.keyOf(stored.Digest) // which is valid
	if b.batch != nil {
		b.batch.add(key, d)
		return stored, nil
	}
	defer d.discard()
	return stored, b.Durable(b.each(func(_ int, p Place) error {
		if b.expiring {
			return p.Replace(key, d)
		}
		return unlessTaken(p.Create(key, d))
	}))
}

func unlessTaken(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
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

// Copy stores, and so verifies, a blob of another bucket, unless this one has it in enough regions. If the
// other has lost it, one whole copy here will do.
func (b Bucket) Copy(from Bucket, digest string) error {
	if events.ValidDigest(digest) && b.Durable(b.Has(digest)) == nil {
		return nil
	}
	err := b.take(from, digest)
	if Lost(err) {
		if b.Verify(digest) == nil {
			return b.take(b, digest)
		}
	}
	return err
}

func (b Bucket) take(from Bucket, digest string) error {
	_, err := b.Write(func(w io.Writer) error { return from.Send(w, digest) })
	return err
}

// Share makes a blob of another bucket part of this one. Within a store it does not pass through this process.
func (b Bucket) Share(from Bucket, digest string) error {
	if digest == Empty.Digest {
		return nil
	}
	if len(b.places) > 1 || b.places[0] != from.places[0] {
		return b.take(from, digest)
	}
	source, err := from.keyOf(digest)
	if err != nil {
		return err
	}
	target, _ := b.keyOf(digest) // the same digest
	return b.places[0].Share(source, target)
}

// TempDir makes a local folder that is swept, if its user does not get to remove it.
func (b Bucket) TempDir() (string, error) {
	d, err := b.draft()
	if err != nil {
		return "", err
	}
	if d.nameless {
		// No other process can see this machine's, so each user sweeps up after the last.
		_ = Folder(d.dir).DropDrafts(time.Now().Add(-24 * time.Hour))
	}
	if err := makeDir(d.dir); err != nil {
		return "", err
	}
	return os.MkdirTemp(d.dir, scratchPrefix)
}

// PutNamed stores data under a name, for a reader who knows no digest. The first writer wins, and
// each gets back what is stored.
func (b Bucket) PutNamed(name string, data []byte) ([]byte, error) {
	key, err := b.key(name)
	if err != nil {
		return nil, err
	}
	decided := false
	if len(b.places) > 1 {
		if held, err := b.Named(name); err == nil {
			data, decided = held, true
		}
	}
	// All writers go through the copies in one order, so the first that answers settles a race.
	errs := make([]error, len(b.places))
	for i, p := range b.places {
		held, err := b.putNamedIn(p, key, data)
		switch {
		case err != nil:
			errs[i] = err
		case !decided:
			data, decided = held, true
		case !bytes.Equal(held, data):
			errs[i] = fmt.Errorf("the copy in %s has another %s", p.Region, name)
		}
	}
	if err := b.Durable(errs); err != nil {
		return nil, err
	}
	return data, nil
}

func (b Bucket) putNamedIn(p Place, key string, data []byte) (held []byte, err error) {
	d, err := b.draft()
	if err != nil {
		return nil, err
	}
	defer d.discard()
	if _, err := d.Write(data); err != nil {
		return nil, err
	}
	if b.batch != nil {
		if err := cmp.Or(d.sync(), b.batch.commit()); err != nil {
			return nil, err
		}
	}
	if err = p.Create(key, d); errors.Is(err, fs.ErrExist) {
		return readAll(p.Open(key))
	}
	return data, err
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
