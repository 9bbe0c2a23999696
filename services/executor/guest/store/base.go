//go:build linux

package store

import (
	"errors"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Base is a workspace that the store starts with, and that it never reads whole. Each of its descriptors is of a
// folder laid out like the guest's root.
//
// The store works through the overlay, as a command does, so it need not know how renames and deletions are kept.
// It asks the layers one thing: whether an entry is still the base's own. If a folder is, so is all that it holds.
type Base struct {
	// Merged is an overlay of Upper on Lower, which keeps the inode numbers of Lower.
	Merged, Upper, Lower int
	// Size is no less than the apparent size of the files.
	Size int64
}

// StartFrom must come before the first layer.
func (s *Store) StartFrom(base Base) (err error) {
	s.base = &base
	n, err := s.stat(base.Lower, sandbox.Workspace)
	if n == nil {
		return errors.Join(errors.New("the base has no workspace"), err)
	}
	n.unread = true
	s.baseline.children[path.Base(sandbox.Workspace)] = n
	return nil
}

// Unpack fills an empty folder from a layer, exactly as a store would be, and gives all of it to a user.
func Unpack(dir string, r io.Reader, uid, gid int) error {
	root, err := unix.Open(dir, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(root)
	s := New(root, 0)
	if err := s.Import(r); err != nil {
		return err
	}
	return errors.Join(s.Settle(), s.give(".", s.baseline, uid, gid))
}

func (s *Store) give(name string, n *node, uid, gid int) error {
	for inner, child := range n.children {
		if err := s.give(path.Join(name, inner), child, uid, gid); err != nil {
			return err
		}
	}
	return unix.Fchownat(s.root, name, uid, gid, unix.AT_SYMLINK_NOFOLLOW)
}

func (s *Store) inBase(p string) bool { return s.base != nil && layer.Within(p, sandbox.Workspace) }

// rootOf returns the descriptor through which a path is reached.
func (s *Store) rootOf(p string) int {
	if s.inBase(p) {
		return s.base.Merged
	}
	return s.root
}

// reach lists each of the base's folders on the way to p, and p itself, so that the baseline knows of them.
func (s *Store) reach(p string) error {
	if !s.inBase(p) {
		return nil
	}
	n, at := s.baseline, ""
	for _, name := range names(p) {
		if n, at = n.children[name], at+"/"+name; n == nil {
			return nil
		}
		if err := s.list(at, n); err != nil {
			return err
		}
	}
	return nil
}

// list gives an unread folder the children that it has in the base.
func (s *Store) list(p string, n *node) error {
	if !n.unread || n.kind != layer.Dir {
		return nil
	}
	dir, err := openAt(s.base.Lower, relative(p), unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := dir.Readdirnames(0)
	if err != nil {
		return err
	}
	children := make(map[string]*node, len(entries))
	for _, name := range entries {
		child, err := s.stat(int(dir.Fd()), p+"/"+name)
		if err != nil {
			return err
		}
		if child != nil {
			child.unread, children[name] = true, child
		}
	}
	n.children, n.unread = children, false
	return nil
}

// sumInBase gives an unread file its sum.
func (s *Store) sumInBase(p string, n *node) error {
	if !n.unread {
		return nil
	}
	file, err := openAt(s.base.Lower, relative(p), unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	n.sum, err = s.sum(io.LimitReader(file, n.size))
	n.unread = err != nil
	return err
}

// layers is one folder in each layer of the overlay. Where the base has none at that path, it is nil.
type layers struct{ upper, lower *os.File }

// layersOf may be given "/". A folder that cannot be opened only makes the scan a longer one.
func (s *Store) layersOf(dir string) *layers {
	lower, err := openAt(s.base.Lower, "."+dir, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return nil
	}
	upper, err := openAt(s.base.Upper, "."+dir, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		lower.Close()
		return nil
	}
	return &layers{upper: upper, lower: lower}
}

func (l *layers) close() {
	if l != nil {
		l.lower.Close()
		l.upper.Close() // a nil file only reports an error
	}
}

// layerBits are those of an inode's number in which an overlay says which layer it is from.
const layerBits = 0xf << 60

// untouched reports whether what the overlay shows under a name is what the base has at the same path. The number
// tells it from what came with a renamed folder, and any change beneath a folder puts that in the upper layer.
func (l *layers) untouched(name string, shown stamp) bool {
	var stat unix.Stat_t
	if l == nil || unix.Fstatat(int(l.lower.Fd()), name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return false
	}
	if shown.inode &^= layerBits; shown != stampOf(&stat) {
		return false
	}
	return l.upper == nil || errors.Is(unix.Fstatat(int(l.upper.Fd()), name, &stat, unix.AT_SYMLINK_NOFOLLOW), unix.ENOENT)
}
