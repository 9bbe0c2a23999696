//go:build linux

package transfer

import (
	"archive/tar"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Write is [sandbox.Interactive.WriteFiles].
func Write(r io.Reader) error {
	return asGuest(func() error {
		var folders []layer.Entry
		err := layer.Walk(r, func(e layer.Entry, content io.Reader) error {
			if e.Kind == layer.Dir && (e.Mode != 0 || hasTime(e)) {
				folders = append(folders, e)
			}
			return explain(e.Path, apply(e, content))
		})
		if errors.Is(err, tar.ErrHeader) || errors.Is(err, tar.ErrFieldTooLong) || errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("%w: %w", layer.ErrMalformed, err)
		}
		// Last, since filling a folder moves its time, and its mode may forbid that.
		for _, e := range slices.Backward(folders) {
			if err == nil {
				err = explain(e.Path, finishFolder(e))
			}
		}
		return err
	})
}

func apply(e layer.Entry, content io.Reader) error {
	at, err := resolve(e.Path, way{follow: e.Kind == layer.File || e.Kind == layer.Dir, create: e.Kind != layer.Deleted})
	if e.Kind == layer.Deleted && errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	defer at.close()
	old, err := at.stat()
	switch {
	case err != nil:
		return err
	case e.Kind == layer.Deleted:
		return remove(at, len(e.Path))
	case e.Kind == layer.Dir && old.Mode == 0:
		return at.makeFolder()
	case e.Kind == layer.Dir && kindOf(old) == unix.S_IFDIR:
		return nil
	case e.Kind == layer.Dir:
		return unix.ENOTDIR
	case kindOf(old) == unix.S_IFDIR:
		return unix.EISDIR
	case e.Kind == layer.File:
		return writeFile(at, e, old, content)
	case e.Target == "":
		return fmt.Errorf("%w: a link with no target", layer.ErrMalformed)
	}
	return replace(at, e, func(draft place) error { return unix.Symlinkat(e.Target, draft.dir, draft.name) })
}

func writeFile(at place, e layer.Entry, old unix.Stat_t, content io.Reader) error {
	mode := cmp.Or(uint32(e.Mode), 0o644)
	switch {
	case old.Mode == 0:
	case kindOf(old) != unix.S_IFREG:
		return sandbox.ErrNotRegular
	case old.Mode&unix.S_IWUSR == 0:
		return unix.EACCES // as for cp, though a rename would get past it
	case e.Mode == 0:
		mode = old.Mode & 0o777
	}
	err := replace(at, e, func(draft place) error { return fill(draft, unix.O_CREAT|unix.O_EXCL, mode, content) })
	if errors.Is(err, unix.EROFS) && old.Mode != 0 {
		// A file that the contract makes writable by itself is a mount, and can only be written in place.
		if err = fill(at, unix.O_TRUNC, mode, content); err == nil {
			err = setTime(at, e)
		}
	}
	return err
}

func fill(at place, flags int, mode uint32, content io.Reader) error {
	fd, err := at.open(unix.O_WRONLY|flags, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), at.name)
	defer file.Close()
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	return unix.Fchmod(fd, mode)
}

// replace makes an entry under another name, and then puts it in place in one step.
func replace(at place, e layer.Entry, create func(draft place) error) error {
	draft := place{at.dir, ".triplane-" + rand.Text()}
	err := create(draft)
	if err == nil {
		err = setTime(draft, e)
	}
	if err == nil {
		err = unix.Renameat(draft.dir, draft.name, at.dir, at.name)
	}
	if err != nil {
		_ = unix.Unlinkat(draft.dir, draft.name, 0) // it may never have been made
	}
	return err
}

// hasTime knows that a layer keeps the zero time as the start of 1970.
func hasTime(e layer.Entry) bool { return !e.ModTime.IsZero() && e.ModTime.UnixNano() != 0 }

func setTime(at place, e layer.Entry) error {
	if !hasTime(e) {
		return nil
	}
	t := unix.Timespec{Sec: e.ModTime.Unix(), Nsec: int64(e.ModTime.Nanosecond())}
	return unix.UtimesNanoAt(at.dir, at.name, []unix.Timespec{t, t}, unix.AT_SYMLINK_NOFOLLOW)
}

func finishFolder(e layer.Entry) error {
	at, err := resolve(e.Path, way{follow: true})
	dir := -1
	if err == nil {
		defer at.close()
		dir, err = at.open(unix.O_RDONLY|unix.O_DIRECTORY, 0)
	}
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return nil // a later entry has taken it away
	} else if err != nil {
		return err
	}
	defer unix.Close(dir)
	if err := setTime(at, e); err != nil || e.Mode == 0 {
		return err
	}
	return unix.Fchmod(dir, uint32(e.Mode))
}

// remove is rm -rf. length is that of the path, which bounds how deep it goes.
func remove(at place, length int) error {
	old, err := at.stat()
	switch {
	case err != nil, old.Mode == 0:
		return err
	case kindOf(old) != unix.S_IFDIR:
		return unix.Unlinkat(at.dir, at.name, 0)
	case length >= unix.PathMax:
		return unix.ENAMETOOLONG
	}
	if err := list(at, func(child place) error { return remove(child, length+1+len(child.name)) }); err != nil {
		return err
	}
	return unix.Unlinkat(at.dir, at.name, unix.AT_REMOVEDIR)
}
