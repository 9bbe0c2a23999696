//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

const readOnly uint64 = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV

// mount is a detached tree of mounts, and its place in the guest.
type mount struct {
	target string
	tree   int
}

// cloneTree copies what is at a path, with all that is mounted under it.
func cloneTree(dir int, source string, attributes uint64) (int, error) {
	tree, err := unix.OpenTree(dir, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return 0, err
	}
	return tree, restrict(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, attributes)
}

func restrict(dir int, p string, flags uint, attributes uint64) error {
	return unix.MountSetattr(dir, p, flags, &unix.MountAttr{Attr_set: attributes})
}

// attach puts the tree in its place under the working directory, making the place if need be.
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

// cover makes a path of the guest look empty. One that the guest cannot reach needs no cover.
func cover(p string) error {
	info, err := os.Lstat("." + p)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
		return nil
	case err != nil:
	case info.IsDir():
		err = unix.Mount("tmpfs", "."+p, "tmpfs", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, "mode=555")
	default:
		err = unix.Mount("./dev/null", "."+p, "", unix.MS_BIND, "")
	}
	if err != nil {
		return fmt.Errorf("hide %s: %w", p, err)
	}
	return nil
}
