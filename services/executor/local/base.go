//go:build linux && (amd64 || arm64)

package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/guest/store"
	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/local/overlay"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

var overlaysAllowed = sync.OnceValue(overlay.Allowed)

// share spares a box the copy of its base, if it can. It returns the layers that are left to apply.
func (b *box) share(ctx context.Context, spec sandbox.Spec, config *jail.Config) []layer.Layer {
	if spec.Base == nil || !b.launch.TakesDisk {
		return spec.Layers
	}
	disk := b.machine.overlaidDisk(ctx, spec)
	if disk == nil {
		return spec.Layers
	}
	config.Guest.Base = &jail.Base{File: len(b.launch.Files), Size: spec.Base.Extent.Bytes}
	b.launch.Files, b.shares = append(b.launch.Files, disk), true
	return slices.Delete(slices.Clone(spec.Layers), spec.Base.Index, spec.Base.Index+1)
}

// overlaidDisk returns nil if the box is to get a copy.
func (m *Machine) overlaidDisk(ctx context.Context, spec sandbox.Spec) *os.File {
	if !m.identity.leavesRoot || !overlay.Suits(spec) || !overlaysAllowed() {
		return nil
	}
	uid, gid := m.identity.uid, m.identity.gid
	dir, err := spec.Base.Folder(ctx, fmt.Sprint(uid, "-", gid), func(dir string) error {
		r, err := spec.Layers[spec.Base.Index]()
		if err != nil {
			return err
		}
		defer r.Close()
		defer context.AfterFunc(ctx, func() { r.Close() })()
		return store.Unpack(dir, r, uid, gid)
	})
	// What the base has where a mount lies goes into that mount.
	covers := func(mount sandbox.Mount) bool { return !lacks(dir, mount.Path) }
	if err != nil || slices.ContainsFunc(spec.Mounts, covers) {
		return nil
	}
	room := overlay.RoomOf(int64(spec.Resources.Disk))
	room.Bytes -= spec.Base.Extent.Bytes
	room.Entries -= spec.Base.Extent.Entries
	disk, _ := overlay.Disk(dir, room, uid, gid) // not every filesystem can lie under one
	return disk
}

// lacks reports whether a base surely has nothing at a guest's path. Its links would lead to the host's files, so
// none is followed.
func lacks(base, p string) bool {
	dir, err := os.Open(base)
	if err != nil {
		return false
	}
	defer dir.Close()
	fd, err := unix.Openat2(int(dir.Fd()), "."+p, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err == nil {
		unix.Close(fd)
	}
	return errors.Is(err, unix.ENOENT)
}
