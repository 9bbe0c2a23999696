//go:build linux && (amd64 || arm64)

package jail

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

const readOnly uint64 = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV

// mount is a detached tree of mounts, and its place in the guest.
type mount struct {
	target string
	tree   int
}

type mounts []mount

// add copies what is at a path, with all that is mounted under it.
func (all *mounts) add(source, target string, attributes uint64) error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err == nil {
		*all = append(*all, mount{target: target, tree: tree})
		err = restrict(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, attributes)
	}
	if err != nil {
		return fmt.Errorf("show %s to the guest: %w", target, err)
	}
	return nil
}

// attach puts each tree in its place under the working directory, parents first.
func (all mounts) attach() error {
	slices.SortStableFunc(all, func(a, b mount) int { return cmp.Compare(a.target, b.target) })
	for _, m := range all {
		if err := m.attach(); err != nil {
			return fmt.Errorf("mount %s: %w", m.target, err)
		}
	}
	return nil
}

func restrict(dir int, p string, flags uint, attributes uint64) error {
	return unix.MountSetattr(dir, p, flags, &unix.MountAttr{Attr_set: attributes})
}

// attach makes the place if need be.
func (m mount) attach() error {
	defer unix.Close(m.tree)
	place := "." + m.target
	var stat unix.Stat_t
	if err := errors.Join(unix.Fstat(m.tree, &stat), os.MkdirAll(path.Dir(place), 0o755)); err != nil {
		return err
	}
	var err error
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		err = unix.Mkdir(place, 0o755)
	} else {
		err = unix.Mknod(place, unix.S_IFREG|0o644, 0)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return unix.MoveMount(m.tree, "", unix.AT_FDCWD, place, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

func mountTmpfs(place, options string) error {
	return unix.Mount("tmpfs", place, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, options)
}

func mountOverlay(place, options string) error {
	if err := unix.Mount("overlay", place, "overlay", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount the image: %w; that needs overlayfs, and in a container a volume for the data directory", err)
	}
	return nil
}

// pivot makes the working directory the root, and leaves the old one behind.
func pivot() error {
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("enter the root: %w", err)
	}
	// The old root now lies on top of the new one.
	if err := errors.Join(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/")); err != nil {
		return fmt.Errorf("leave the old root: %w", err)
	}
	return nil
}

// cover makes a path of the guest look empty, by a read-only blank if it is a file. One that the guest cannot reach needs no cover.
func cover(p, blank string) error {
	info, err := os.Lstat("." + p)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
		return nil
	case err != nil:
	case info.IsDir():
		err = unix.Mount("tmpfs", "."+p, "tmpfs", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, "mode=555")
	default:
		err = unix.Mount(blank, "."+p, "", unix.MS_BIND, "")
	}
	if err != nil {
		return fmt.Errorf("hide %s: %w", p, err)
	}
	return nil
}
