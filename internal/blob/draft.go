package blob

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"

	"github.com/triplane-run/triplane/pkg/events"
)

const (
	draftPrefix   = ".draft-"
	scratchPrefix = ".scratch-"
)

// Draft is a local file that has no name in a store yet. It is made by the first write.
type Draft struct {
	dir string
	// nameless marks one that will only be read, and so can go with its process.
	nameless bool
	file     *os.File
	size     int64
	synced   bool
}

// Reader returns the content. Any number may be in use at once.
func (d *Draft) Reader() *io.SectionReader { return io.NewSectionReader(d.file, 0, d.size) }

func (d *Draft) Write(p []byte) (int, error) {
	if err := d.open(); err != nil {
		return 0, err
	}
	n, err := d.file.Write(p)
	d.size, d.synced = d.size+int64(n), false
	return n, err
}

var buffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

// fill has write give the draft its content.
func (d *Draft) fill(write func(io.Writer) error) (events.Blob, error) {
	sum, buffer := sha256.New(), buffers.Get().(*bufio.Writer)
	buffer.Reset(io.MultiWriter(d, sum))
	if err := write(buffer); err != nil {
		return events.Blob{}, err // the buffer is not used again, since a writer that was given up on may still have it
	}
	if err := buffer.Flush(); err != nil {
		return events.Blob{}, err
	}
	buffers.Put(buffer)
	return events.Blob{Digest: events.Digest(sum.Sum(nil)), Size: d.size}, nil
}

func (d *Draft) open() (err error) {
	if d.file != nil {
		return nil
	}
	if err = makeDir(d.dir); err == nil {
		d.file, err = os.CreateTemp(d.dir, draftPrefix)
	}
	if err == nil && d.nameless {
		err = os.Remove(d.file.Name())
	}
	if err != nil {
		return errors.New(err.Error()) // a folder that is missing here is no lost file
	}
	return nil
}

func (d *Draft) sync() error {
	if err := d.open(); err != nil || d.synced {
		return err
	}
	err := errors.Join(d.file.Chmod(0o400), d.file.Sync())
	d.synced = err == nil
	return err
}

// name gives the draft a path in its folder, by a link or a rename, once it is on disk.
func (d *Draft) name(path string, give func(file, path string) error) error {
	if err := d.sync(); err != nil {
		return err
	}
	err := give(d.file.Name(), path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s was swept away as it was written", path) // which must not read as a source that is lost
	}
	return err
}

func (d *Draft) discard() {
	if d.file == nil {
		return
	}
	d.file.Close()
	if !d.nameless {
		os.Remove(d.file.Name())
	}
}

// spooled reads a draft, and discards it when it is closed.
type spooled struct {
	io.Reader
	draft *Draft
}

func (s spooled) Close() error {
	s.draft.discard()
	return nil
}
