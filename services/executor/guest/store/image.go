//go:build linux

package store

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/layer"
)

// Image is a read-only tree of which the store is in places the upper layer, as overlayfs has it: a whiteout
// hides an entry of the image, and an opaque folder all that the image has in it.
type Image struct {
	// Root is a descriptor of the tree.
	Root int
	// Under reports whether the image lies under a path of the store.
	Under func(p string) bool
	// Opaque names the extended attribute that marks such a folder.
	Opaque string
}

// LieOver must come before the first layer.
func (s *Store) LieOver(image Image) { s.image = &image }

func (s *Store) overlaid(p string) bool { return s.image != nil && s.image.Under(p) }

// shows reports whether the image has an entry at p that none of the store's folders on the way to it hides.
func (s *Store) shows(p string) bool {
	if !s.overlaid(p) {
		return false
	}
	at := ""
	for _, name := range names(p) {
		at += "/" + name
		var stat unix.Stat_t
		if unix.Fstatat(s.image.Root, relative(at), &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
			return false
		}
		n := s.baseline.find(at)
		if at != p && (stat.Mode&unix.S_IFMT != unix.S_IFDIR || n != nil && (n.kind != layer.Dir || n.opaque)) {
			return false
		}
	}
	return true
}

func newWhiteout() *node { return &node{attributes: attributes{kind: layer.Deleted}} }

// whiteOut hides what the image has at p, where the store has nothing.
func (s *Store) whiteOut(p string) error {
	if !s.shows(p) {
		return nil
	}
	parent, err := s.folder(path.Dir(p))
	if err != nil {
		return err
	}
	parent.children[path.Base(p)] = newWhiteout()
	return unix.Mknodat(s.root, relative(p), unix.S_IFCHR, 0)
}

// makeOpaque keeps a new folder from bringing back the image's, which the entry that it replaces had hidden.
func (s *Store) makeOpaque(p string, n *node) error {
	if !s.shows(p) {
		return nil
	}
	dir, err := s.open(p, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer dir.Close()
	n.opaque = true
	return unix.Fsetxattr(int(dir.Fd()), s.image.Opaque, []byte("y"), 0)
}

func (s *Store) isOpaque(p string, dir int) bool {
	if !s.overlaid(p) {
		return false
	}
	var value [1]byte
	size, _ := unix.Fgetxattr(dir, s.image.Opaque, value[:]) // most folders have none
	return size == 1 && value[0] == 'y'
}
