//go:build linux

// Package overlay makes a box's disk with a shared base under its workspace, so that the base is not copied.
//
// The executor makes it and not the box, because only the machine's own root may mount an overlay in which the
// base's folders can be renamed.
package overlay

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Folders of the disk. Each is laid out like the guest's root.
const (
	// Merged shows the base with the box's changes, which are kept in Upper.
	Merged = "/base-merged"
	Upper  = "/base-upper"
	// Lower shows the base alone, read-only.
	Lower = "/base-lower"

	work = "/base-work"
)

// staging is where the disk is put together, in a private copy of the machine's mounts. Any folder would do.
const staging = "/etc"

// Room is what a box's disk may hold.
type Room struct{ Bytes, Entries int64 }

// RoomOf caps the number of files as well, since empty ones take no space but do take kernel memory.
func RoomOf(size int64) Room { return Room{Bytes: size, Entries: min(max(size/4096, 1<<10), 1<<21)} }

// Options are those of a tmpfs.
func (r Room) Options() string {
	return fmt.Sprintf("mode=755,size=%d,nr_inodes=%d", r.Bytes, r.Entries)
}

// Suits reports whether a box would do with an overlay what it would with a copy.
func Suits(spec sandbox.Spec) bool {
	// A file of the base that is changed takes disk and memory a second time, and one that is deleted frees none.
	const share = 4
	// The kernel renames no folder with a longer path in the base.
	const longestRedirect = 255
	base, room := spec.Base.Extent, RoomOf(int64(spec.Resources.Disk))
	if memory := int64(spec.Resources.Memory); memory > 0 {
		room.Bytes = min(room.Bytes, memory)
	}
	return base.Bytes <= room.Bytes/share && base.Entries <= room.Entries/share && base.LongestFolder <= longestRedirect
}

// Allowed reports whether this process may mount an overlay that keeps track of renamed folders.
func Allowed() bool {
	return privately(func() error {
		if err := unix.Mount("tmpfs", staging, "tmpfs", 0, ""); err != nil {
			return err
		}
		return unix.Setxattr(staging, "trusted.overlay.opaque", []byte("y"), 0)
	}) == nil
}

// Disk returns a tmpfs of the given user's, with an overlay on the folder base. It is attached nowhere, so nothing
// is left of it once the file is closed and whoever attached it has gone.
func Disk(base string, room Room, uid, gid int) (disk *os.File, err error) {
	err = privately(func() error {
		// The guest can read the overlay's options, so they do not name the folder.
		if err := unix.Chdir(base); err != nil {
			return err
		}
		if err := mount(room, uid, gid); err != nil {
			return err
		}
		fd, err := unix.OpenTree(unix.AT_FDCWD, staging, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
		if err == nil {
			disk = os.NewFile(uintptr(fd), "disk")
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("mount an overlay on the base: %w", err)
	}
	return disk, nil
}

func mount(room Room, uid, gid int) error {
	const plain = unix.MS_NOSUID | unix.MS_NODEV
	if err := unix.Mount("tmpfs", staging, "tmpfs", plain, fmt.Sprintf("%s,uid=%d,gid=%d", room.Options(), uid, gid)); err != nil {
		return err
	}
	for _, dir := range []string{Merged, Upper, Lower, work} {
		if err := unix.Mkdir(staging+dir, 0o755); err != nil {
			return err
		}
	}
	options := "lowerdir=.,upperdir=" + staging + Upper + ",workdir=" + staging + work +
		",redirect_dir=on,xino=on,metacopy=off,index=off,nfs_export=off"
	readOnly := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV}
	return errors.Join(
		unix.Chown(staging+Upper, uid, gid),
		unix.Mount("overlay", staging+Merged, "overlay", plain, options),
		unix.Mount(".", staging+Lower, "", unix.MS_BIND, ""),
		unix.MountSetattr(unix.AT_FDCWD, staging+Lower, 0, &readOnly),
	)
}

// privately does some work on a thread whose mounts and working directory are its own, and end with it.
func privately(do func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		if unix.Gettid() == unix.Getpid() {
			// The first thread never ends. Holding it here sends the work to another.
			defer runtime.UnlockOSThread()
			done <- privately(do)
			return
		}
		err := unix.Unshare(unix.CLONE_NEWNS)
		if err == nil {
			err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
		}
		if err == nil {
			err = do()
		}
		done <- err
	}()
	return <-done
}
