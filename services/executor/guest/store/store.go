//go:build linux

// Package store keeps a box's own files: it fills a filesystem from layers, and finds what changed.
//
// It runs in the guest agent, which file modes do not bind. It is filled before any command runs, and then
// passes only through what it knows to be folders. Changes may be read while commands move things about, so
// there the kernel is told to follow no link.
package store

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Store is a filesystem laid out like the guest's root.
type Store struct {
	root  int
	limit int64
	// image is nil unless the store lies over one.
	image *Image
	// base is nil unless the workspace lies over one.
	base   *Base
	mounts []mount
	// baseline is the tree that Changes compares with.
	baseline *node
	seed     maphash.Seed
	buffer   []byte
}

// New takes over the descriptor of an empty filesystem whose size is limit.
func New(root int, limit int64) *Store {
	return &Store{root: root, limit: limit, baseline: newFolder(), seed: maphash.MakeSeed(), buffer: make([]byte, 64<<10)}
}

// Full reports whether the filesystem, or a writable mount, has no room for another byte, or for another file.
func (s *Store) Full() bool {
	var stat unix.Statfs_t
	return unix.Fstatfs(s.root, &stat) == nil && (stat.Bavail == 0 || stat.Ffree == 0) ||
		slices.ContainsFunc(s.mounts, func(m mount) bool { return m.writable && m.Full() })
}

// attributes are all that a layer says of a path, apart from a file's content.
type attributes struct {
	kind    layer.Kind
	mode    fs.FileMode
	size    int64
	modTime unix.Timespec
	target  string
}

type node struct {
	attributes
	// sum is a hash of a file's content. No timestamp can stand in for it: a write through a shared
	// mapping moves none. It need not resist attack, since a guest could hide only its own work.
	sum      uint64
	stamp    stamp
	children map[string]*node
	opaque   bool
	// unread marks what the base has at this path: a file without its sum, or a folder without its children.
	unread bool
}

func newFolder() *node {
	return &node{
		attributes: attributes{kind: layer.Dir, mode: 0o755, modTime: timespec(time.Now())},
		children:   map[string]*node{},
	}
}

// find returns the node at a path below n, or nil.
func (n *node) find(p string) *node {
	for name := range strings.FieldsFuncSeq(p, isSlash) {
		if n = n.children[name]; n == nil {
			return nil
		}
	}
	return n
}

func names(p string) []string { return strings.FieldsFunc(p, isSlash) }

func isSlash(r rune) bool { return r == '/' }

// relative turns a guest's path into one that starts at the store's root.
func relative(p string) string { return p[1:] }

func timespec(t time.Time) unix.Timespec {
	return unix.Timespec{Sec: t.Unix(), Nsec: int64(t.Nanosecond())}
}

func (s *Store) open(p string, flags int) (*os.File, error) {
	return openAt(s.rootOf(p), relative(p), flags)
}

// openAt follows no link, at any part of the path.
func openAt(dir int, p string, flags int) (*os.File, error) {
	fd, err := openDescriptor(dir, p, flags)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), p), nil
}

// explain names the path of an error, and marks one that comes from a limit.
func (s *Store) explain(p string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.ENOSPC):
		return fmt.Errorf("%w: the files do not fit in %d bytes of disk, at %q", sandbox.ErrTooLarge, s.limit, p)
	case errors.Is(err, unix.ENAMETOOLONG):
		return fmt.Errorf("%w: a path is too long or too deep: %.200q", sandbox.ErrTooLarge, p)
	}
	return fmt.Errorf("%q: %w", p, err)
}
