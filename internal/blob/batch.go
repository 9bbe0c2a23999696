package blob

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

// batchWidth is how many files of a batch may be on their way to the disk.
const batchWidth = 32

// batch is files of one local folder that are synced side by side, and share one sync of the folder.
type batch struct {
	folder directory
	dir    string
	syncs  errgroup.Group
	// used says that a file was added.
	used bool
}

// Batch returns the bucket as one whose blobs may be stored for good only once commit has returned nil. PutNamed commits
// before it gives its file the name. The result is for one goroutine.
func (b Bucket) Batch() (_ Bucket, commit func() error) {
	d, ok := b.local()
	if !ok || b.expiring || d.present() != nil {
		return b, func() error { return nil }
	}
	b.batch = &batch{folder: d, dir: d.path(b.dir)}
	b.batch.syncs.SetLimit(batchWidth)
	// If this fails, the first draft makes the folder, or says why it cannot.
	if os.Mkdir(b.batch.dir, 0o700) == nil {
		b.batch.syncs.Go(func() error { return syncDir(filepath.Dir(b.batch.dir)) })
	}
	return b, b.batch.commit
}

// add takes a draft over.
func (b *batch) add(key string, content *Draft) {
	b.used = true
	b.syncs.Go(func() error {
		defer content.discard()
		return unlessTaken(content.name(b.folder.path(key), link))
	})
}

func (b *batch) commit() error {
	if err := b.syncs.Wait(); err != nil {
		return err
	}
	err := syncDir(b.dir)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && b.used:
		err = errors.New(err.Error()) // a folder that is missing here is no lost file
	case missing:
		err = nil // no draft has made it
	}
	return cmp.Or(b.folder.present(), err)
}
