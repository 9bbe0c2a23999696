//go:build linux

package store

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// scanner reads the attributes of a tree, and no content, so that it is quick to refuse one.
type scanner struct {
	*Store
	// room is how much apparent size is still allowed. Holes and hard links take no disk, but would
	// take their full size in a layer.
	room int64
	// skips is set if it passes over what is still the base's own.
	skips bool
}

func (s *Store) newScanner(skip bool) *scanner {
	if skip && s.base != nil {
		return &scanner{Store: s, room: s.limit - s.base.Size, skips: true}
	}
	return &scanner{Store: s, room: s.limit}
}

// layersFor returns those of the folder dir, if what it holds at p may be skipped.
func (s *scanner) layersFor(p, dir string) *layers {
	if !s.skips || !s.inBase(p) {
		return nil
	}
	return s.layersOf(dir)
}

// Top returns the paths of what the root holds, or held at the baseline.
func (s *Store) Top() ([]string, error) {
	dir, err := s.open("/.", unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	top, err := dir.Readdirnames(0)
	top = slices.AppendSeq(top, maps.Keys(s.baseline.children))
	for i, name := range top {
		top[i] = "/" + name
	}
	return top, err
}

// scanPath returns the tree at p, or nil if nothing is there or the way to it is not all folders.
func (s *scanner) scanPath(ctx context.Context, p string) (*node, error) {
	parent, err := openAt(s.rootOf(p), "."+path.Dir(p), unix.O_PATH|unix.O_DIRECTORY)
	if moved(err) {
		return nil, nil
	} else if err != nil {
		return nil, s.explain(p, err)
	}
	defer parent.Close()
	under := s.layersFor(p, path.Dir(p))
	defer under.close()
	return s.scan(ctx, int(parent.Fd()), under, p)
}

// scan recurses no deeper than the kernel's limit on the length of a path.
func (s *scanner) scan(ctx context.Context, parent int, under *layers, p string) (*node, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	n, err := s.stat(parent, p)
	if n == nil {
		return nil, s.explain(p, err)
	}
	if n.unread = under.untouched(path.Base(p), n.stamp); n.unread {
		return n, nil
	}
	if n.size > s.room {
		return nil, fmt.Errorf("%w: with %q the files' apparent size is over the %d bytes of disk", sandbox.ErrTooLarge, p, s.limit)
	}
	s.room -= n.size
	if n.kind != layer.Dir {
		return n, nil
	}
	if err = s.scanFolder(ctx, p, n); moved(err) {
		return nil, nil
	}
	return n, err
}

func (s *scanner) scanFolder(ctx context.Context, p string, n *node) error {
	dir, err := s.open(p, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return s.explain(p, err)
	}
	defer dir.Close()
	fd := int(dir.Fd())
	n.opaque = s.isOpaque(p, fd)
	entries, err := dir.Readdirnames(0)
	if err != nil {
		return err
	}
	under := s.layersFor(p, p)
	defer under.close()
	n.children = make(map[string]*node, len(entries))
	for _, name := range entries {
		child, err := s.scan(ctx, fd, under, p+"/"+name)
		if err != nil {
			return err
		}
		if child != nil {
			n.children[name] = child
		}
	}
	return nil
}

// stat returns nil where there is nothing that a layer can hold. parent is the folder that p lies in.
func (s *Store) stat(parent int, p string) (*node, error) {
	if len(p) > unix.PathMax {
		return nil, unix.ENAMETOOLONG
	}
	var stat unix.Stat_t
	err := unix.Fstatat(parent, path.Base(p), &stat, unix.AT_SYMLINK_NOFOLLOW)
	n := &node{attributes: attributesOf(&stat), stamp: stampOf(&stat)}
	if n.kind == layer.Symlink {
		var size int
		size, err = unix.Readlinkat(parent, path.Base(p), s.buffer)
		n.target = string(s.buffer[:max(size, 0)])
	}
	switch {
	case moved(err):
		return nil, nil
	case err != nil:
		return nil, err
	case n.kind != 0:
		return n, nil
	case s.overlaid(p):
		return newWhiteout(), nil // a pipe or a socket is not kept, and neither is what it replaced
	}
	return nil, nil
}

// attributesOf leaves out a link's target, and gives no kind to what a layer cannot hold.
func attributesOf(stat *unix.Stat_t) attributes {
	a := attributes{mode: fs.FileMode(stat.Mode).Perm(), modTime: stat.Mtim}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		a.kind = layer.Dir
	case unix.S_IFREG:
		a.kind, a.size = layer.File, stat.Size
	case unix.S_IFLNK:
		a.kind = layer.Symlink
	}
	return a
}
