//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/guest/store"
	"github.com/triplane-run/triplane/services/executor/local/overlay"
)

// Base describes a disk from [overlay.Disk], whose workspace is there already.
type Base struct {
	// File is the disk's number among the files that the box was launched with.
	File int
	// Size is that of [store.Base].
	Size int64
}

// ownStore mounts the box's own disk.
func (a Agent) ownStore() (*store.Store, error) {
	size := int64(a.Resources.Disk)
	if a.Base == nil {
		return newStore(a.Disk, size)
	}
	disk := a.File(a.Base.File)
	defer disk.Close()
	if err := errors.Join(os.Mkdir(a.Disk, 0o755), unix.MoveMount(int(disk.Fd()), "", unix.AT_FDCWD, a.Disk, unix.MOVE_MOUNT_F_EMPTY_PATH)); err != nil {
		return nil, err
	}
	files, err := storeOn(a.Disk, size)
	open := func(dir string) int {
		fd, failed := unix.Open(a.Disk+dir, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		err = errors.Join(err, failed)
		return fd
	}
	base := store.Base{Merged: open(overlay.Merged), Upper: open(overlay.Upper), Lower: open(overlay.Lower), Size: a.Base.Size}
	if err != nil {
		return nil, err
	}
	return files, files.StartFrom(base)
}
