//go:build linux

package store

import (
	"fmt"
	"path"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// mount is another store, which has all that lies at or under a path. It too is laid out like the guest's root.
type mount struct {
	*Store
	path     string
	writable bool
}

// Mount must come before the first layer. No mount lies within another.
func (s *Store) Mount(p string, other *Store, writable bool) {
	s.mounts = append(s.mounts, mount{Store: other, path: p, writable: writable})
}

// holder returns the store that has a path.
func (s *Store) holder(p string) *Store {
	for _, m := range s.mounts {
		if layer.Within(p, m.path) {
			return m.Store
		}
	}
	return s
}

// Ensure makes a folder at p, unless a folder or a file is there. It replaces nothing, and fails with
// [sandbox.ErrNotRegular] if a link or a file is in the way.
func (s *Store) Ensure(p string) error {
	holder := s.holder(p)
	if holder == s {
		return s.ensure(p)
	}
	for _, m := range s.mounts {
		if n := holder.baseline.find(p); m.path == p && n != nil && n.kind != layer.Dir {
			return fmt.Errorf("cannot mount a folder over %s in %s: %w or folder", path.Base(p), path.Dir(p), sandbox.ErrNotRegular)
		}
	}
	// This store keeps the place at which the other is mounted.
	if err := s.ensure(p); err != nil {
		return err
	}
	return holder.ensure(p)
}

// part is a path, and the store in which its changes are looked for.
type part struct {
	*Store
	path string
	tree *node
}

// parts divides paths among the stores, and leaves out the mounts that cannot change.
func (s *Store) parts(paths []string) (parts []part) {
	for _, p := range paths {
		if s.holder(p) == s {
			parts = append(parts, part{Store: s, path: p})
		}
		for _, m := range s.mounts {
			switch {
			case !m.writable:
			case layer.Within(p, m.path):
				parts = append(parts, part{Store: m.Store, path: p})
			case layer.Within(m.path, p):
				parts = append(parts, part{Store: m.Store, path: m.path})
			}
		}
	}
	return parts
}
