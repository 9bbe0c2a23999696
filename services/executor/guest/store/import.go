//go:build linux

package store

import (
	"bufio"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"path"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Import applies a layer. Settle must follow the last one.
func (s *Store) Import(r io.Reader) error {
	return layer.Walk(bufio.NewReaderSize(r, len(s.buffer)), func(e layer.Entry, content io.Reader) error {
		holder := s.holder(e.Path)
		return holder.explain(e.Path, holder.apply(e, content))
	})
}

func (s *Store) ensure(p string) error {
	if err := s.reach(p); err != nil {
		return err
	}
	for at := p; at != "/"; at = path.Dir(at) {
		switch n := s.baseline.find(at); {
		case n == nil, n.kind == layer.Dir:
		case n.kind == layer.File && at == p:
			return nil
		default:
			return fmt.Errorf("cannot mount %s through the link or file %s: %w or folder",
				p, at, sandbox.ErrNotRegular)
		}
	}
	_, err := s.folder(p)
	return s.explain(p, err)
}

// Settle gives each folder its time, which filling it has moved.
func (s *Store) Settle() error {
	for _, m := range s.mounts {
		if err := m.Settle(); err != nil {
			return err
		}
	}
	if tmp := s.baseline.find("/tmp"); tmp != nil && tmp.kind == layer.Dir {
		// Programs check for the sticky bit, which a layer does not carry.
		tmp.mode = 0o777
		if err := unix.Fchmodat(s.root, "tmp", unix.S_ISVTX|0o777, 0); err != nil {
			return err
		}
	}
	return s.setFolderTimes("", s.baseline)
}

func (s *Store) setFolderTimes(dir string, n *node) error {
	for name, child := range n.children {
		if child.kind != layer.Dir || child.unread {
			continue
		}
		if err := errors.Join(s.setTime(dir+"/"+name, child), s.setFolderTimes(dir+"/"+name, child)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) apply(e layer.Entry, content io.Reader) error {
	if err := s.reach(e.Path); err != nil {
		return err
	}
	if e.Kind == layer.Dir {
		n, err := s.folder(e.Path)
		if err != nil {
			return err
		}
		n.mode, n.modTime = e.Mode, timespec(e.ModTime)
		return unix.Fchmodat(s.rootOf(e.Path), relative(e.Path), uint32(e.Mode), 0)
	}
	if err := s.remove(e.Path); err != nil {
		return err
	}
	if e.Kind == layer.Deleted {
		return s.whiteOut(e.Path)
	}
	parent, err := s.folder(path.Dir(e.Path))
	if err != nil {
		return err
	}
	n := &node{attributes: attributes{kind: e.Kind, mode: e.Mode, size: e.Size, modTime: timespec(e.ModTime), target: e.Target}}
	switch {
	case e.Kind == layer.File:
		n.sum, err = s.create(e, content)
	case e.Target == "":
		err = fmt.Errorf("%w: a link with no target", layer.ErrMalformed)
	default:
		n.mode = 0o777 // as every link has
		if err = unix.Symlinkat(e.Target, s.rootOf(e.Path), relative(e.Path)); err == nil {
			err = s.setTime(e.Path, n)
		}
	}
	if err != nil {
		return err
	}
	parent.children[path.Base(e.Path)] = n
	return nil
}

// folder makes p and its parents folders, replacing whatever else is there.
func (s *Store) folder(p string) (*node, error) {
	if n := s.baseline.find(p); n != nil && n.kind == layer.Dir {
		return n, nil
	}
	if len(p) > unix.PathMax {
		return nil, unix.ENAMETOOLONG
	}
	parent, err := s.folder(path.Dir(p))
	if err != nil {
		return nil, err
	}
	replaces := s.baseline.find(p) != nil
	if err := s.remove(p); err != nil {
		return nil, err
	}
	n := newFolder()
	if err := unix.Mkdirat(s.rootOf(p), relative(p), uint32(n.mode)); err != nil {
		return nil, err
	}
	parent.children[path.Base(p)] = n
	if replaces {
		return n, s.makeOpaque(p, n)
	}
	return n, nil
}

func (s *Store) remove(p string) error {
	n := s.baseline.find(p)
	if n == nil {
		return nil
	}
	if err := s.list(p, n); err != nil {
		return err
	}
	for name := range n.children {
		if err := s.remove(p + "/" + name); err != nil {
			return err
		}
	}
	delete(s.baseline.find(path.Dir(p)).children, path.Base(p))
	if n.kind == layer.Dir {
		return unix.Unlinkat(s.rootOf(p), relative(p), unix.AT_REMOVEDIR)
	}
	return unix.Unlinkat(s.rootOf(p), relative(p), 0)
}

func (s *Store) create(e layer.Entry, content io.Reader) (sum uint64, err error) {
	file, err := openDescriptor(s.rootOf(e.Path), relative(e.Path), unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return 0, err
	}
	defer file.close()
	var hash maphash.Hash
	hash.SetSeed(s.seed)
	if _, err := io.CopyBuffer(io.MultiWriter(file, &hash), content, s.buffer); err != nil {
		return 0, err
	}
	times := []unix.Timespec{timespec(e.ModTime), timespec(e.ModTime)}
	return hash.Sum64(), errors.Join(unix.Fchmod(int(file), uint32(e.Mode)), unix.UtimesNanoAt(int(file), "", times, unix.AT_EMPTY_PATH))
}

func (s *Store) setTime(p string, n *node) error {
	return unix.UtimesNanoAt(s.rootOf(p), relative(p), []unix.Timespec{n.modTime, n.modTime}, unix.AT_SYMLINK_NOFOLLOW)
}
