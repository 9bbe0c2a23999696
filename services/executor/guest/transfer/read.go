//go:build linux

package transfer

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Read is [sandbox.Interactive.ReadFiles]. Entries are named by the path as it was given, whatever links it has.
// It refuses early what it can tell is over the limit, and leaves the exact count to the caller.
func Read(w io.Writer, p string, limit int64) error {
	p = path.Join("/", p)
	return asGuest(func() error {
		at, err := resolve(p, way{follow: true})
		if errors.Is(err, unix.ENOTDIR) {
			err = unix.ENOENT
		}
		if err != nil {
			return explain(p, err)
		}
		defer at.close()
		buffered := bufio.NewWriterSize(w, 64<<10)
		r := reader{out: layer.NewWriter(buffered), room: limit, limit: limit}
		if err := r.add(at, p); err != nil {
			return explain(r.last, err)
		}
		return errors.Join(r.out.Close(), buffered.Flush())
	})
}

type reader struct {
	out         *layer.Writer
	room, limit int64
	// last is the path that an error is about.
	last string
}

func (r *reader) add(at place, p string) error {
	if r.last = p; len(p) >= unix.PathMax {
		return unix.ENAMETOOLONG
	}
	stat, err := at.stat()
	if err != nil {
		return err
	}
	switch kindOf(stat) {
	case 0:
		return unix.ENOENT
	case unix.S_IFREG:
		return r.addFile(at, p)
	case unix.S_IFDIR:
		return r.addFolder(at, entry(p, layer.Dir, stat))
	case unix.S_IFLNK:
		e := entry(p, layer.Symlink, stat)
		if e.Target, err = at.target(); err != nil {
			return err
		}
		return r.out.Add(e, nil)
	}
	return sandbox.ErrNotRegular
}

func (r *reader) addFolder(at place, e layer.Entry) error {
	if e.Path != "/" { // a layer has no name for it
		if err := r.out.Add(e, nil); err != nil {
			return err
		}
	}
	return list(at, func(child place) error {
		err := r.add(child, path.Join(e.Path, child.name))
		if errors.Is(err, unix.ENOENT) || errors.Is(err, sandbox.ErrNotRegular) || errors.Is(err, errProc) {
			return nil // it has just gone, or a layer cannot hold it
		}
		return err
	})
}

func (r *reader) addFile(at place, p string) error {
	fd, err := at.open(unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), p)
	defer file.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if kindOf(stat) != unix.S_IFREG {
		return sandbox.ErrNotRegular
	}
	if r.room -= stat.Size; r.room < 0 {
		return fmt.Errorf("%w of %d bytes", sandbox.ErrTooLarge, r.limit)
	}
	e := entry(p, layer.File, stat)
	e.Size = stat.Size
	if err = r.out.Add(e, file); errors.Is(err, io.EOF) {
		return fmt.Errorf("it was cut short while it was read: %w", fs.ErrNotExist)
	}
	return err
}

func entry(p string, kind layer.Kind, stat unix.Stat_t) layer.Entry {
	return layer.Entry{Path: p, Kind: kind, Mode: fs.FileMode(stat.Mode).Perm(), ModTime: time.Unix(stat.Mtim.Unix())}
}

// list visits what a folder holds, in order.
func list(at place, visit func(place) error) error {
	fd, err := at.open(unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	dir := os.NewFile(uintptr(fd), at.name)
	defer dir.Close()
	children, err := dir.Readdirnames(0)
	slices.Sort(children)
	for _, name := range children {
		if err == nil {
			err = visit(place{fd, name})
		}
	}
	return err
}
