package blob

import (
	"errors"
	"io"
	"os"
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
}

// Reader returns the content. Any number may be in use at once.
func (d *Draft) Reader() *io.SectionReader { return io.NewSectionReader(d.file, 0, d.size) }

func (d *Draft) Write(p []byte) (int, error) {
	if err := d.open(); err != nil {
		return 0, err
	}
	n, err := d.file.Write(p)
	d.size += int64(n)
	return n, err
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
	if err := d.open(); err != nil {
		return err
	}
	return errors.Join(d.file.Chmod(0o400), d.file.Sync())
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
