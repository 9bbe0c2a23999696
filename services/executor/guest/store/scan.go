//go:build linux

package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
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
	for i := 1; i < len(p); i++ {
		if p[i] != '/' {
			continue
		}
		if n, err := s.stat(p[:i]); n == nil || n.kind != layer.Dir {
			return nil, s.explain(p[:i], err)
		}
	}
	return s.scan(ctx, p)
}

// scan recurses no deeper than the kernel's limit on the length of a path.
func (s *scanner) scan(ctx context.Context, p string) (*node, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	n, err := s.stat(p)
	if n == nil {
		return nil, s.explain(p, err)
	}
	if n.size > s.room {
		return nil, fmt.Errorf("%w: with %q the files' apparent size is over the %d bytes of disk", sandbox.ErrTooLarge, p, s.limit)
	}
	s.room -= n.size
	if n.kind != layer.Dir {
		return n, nil
	}
	dir, err := s.open(p, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, s.explain(p, err)
	}
	n.opaque = s.isOpaque(p, int(dir.Fd()))
	entries, err := dir.Readdirnames(0)
	dir.Close()
	if err != nil {
		return nil, err
	}
	n.children = make(map[string]*node, len(entries))
	for _, name := range entries {
		child, err := s.scan(ctx, p+"/"+name)
		if err != nil {
			return nil, err
		}
		if child != nil {
			n.children[name] = child
		}
	}
	return n, nil
}

// stat returns nil where there is nothing that a layer can hold.
func (s *Store) stat(p string) (*node, error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(s.root, relative(p), &stat, unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, unix.ENOENT) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	n := &node{attributes: attributes{mode: fs.FileMode(stat.Mode).Perm(), modTime: stat.Mtim}}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		n.kind = layer.Dir
	case unix.S_IFREG:
		n.kind, n.size = layer.File, stat.Size
	case unix.S_IFLNK:
		size, err := unix.Readlinkat(s.root, relative(p), s.buffer)
		if err != nil {
			return nil, err
		}
		n.kind, n.target = layer.Symlink, string(s.buffer[:size])
	default:
		if s.overlaid(p) {
			return newWhiteout(), nil // a pipe or a socket is not kept, and neither is what it replaced
		}
		return nil, nil
	}
	return n, nil
}
