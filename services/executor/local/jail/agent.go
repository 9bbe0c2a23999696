//go:build linux && (amd64 || arm64)

package jail

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/guest/store"
	"github.com/triplane-run/triplane/services/executor/local/overlay"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Agent is the guest agent on Linux, be that the host's kernel or a virtual machine's. Its process has the
// guest's user id and the Capabilities.
type Agent struct {
	Guest
	// Root is the mount of the guest's read-only root, and Disk a folder to make for the box's own files.
	Root, Disk string
	Cgroup     Cgroup
	// InUserNamespace is set where the agent's capabilities do not reach the kernel's trusted attributes.
	InUserNamespace bool
	// File is [Jail.File]. Only a Base needs it.
	File func(int) *os.File
	// Ready waits for whatever else must be in place before the first command.
	Ready func() error
	// These are those of [guest.Machine].
	Measure, Watch func() (finish func(*sandbox.Result))
	Settle         func()
}

// Folders of the disk.
const (
	filesDir  = "/files"
	workDir   = "/work"
	mergedDir = "/merged"
)

// Serve answers the executor until the stream ends.
func (a Agent) Serve(stream io.ReadWriter) error { return a.serveWith(newLauncher(a.Cgroup), stream) }

func (a Agent) serveWith(l *launcher, stream io.ReadWriter) error {
	l.Guest = a.Guest
	return a.serve(stream, l.furnish, guest.Machine{Start: l.start})
}

// serve completes a machine that can start commands. furnish adds what those need to the guest's root, which
// is the working directory by then and has its views.
func (a Agent) serve(stream io.ReadWriter, furnish func() error, m guest.Machine) error {
	files, err := a.makeStore()
	if err != nil {
		return fmt.Errorf("make the box's disk: %w", err)
	}
	m.Store, m.Env, m.Views, m.Measure = files, a.Env, a.Views, a.Measure
	m.Open, m.Watch, m.Settle = a.Open, a.Watch, a.Settle
	m.Show = func() error { return errors.Join(a.enter(files, furnish), a.Ready()) }
	return guest.Serve(stream, m)
}

func (a Agent) overlays() bool {
	return slices.ContainsFunc(a.Views, func(v guest.View) bool { return v.Overlay })
}

// newStore mounts a disk at a new folder.
func newStore(disk string, size int64) (*store.Store, error) {
	if err := errors.Join(os.Mkdir(disk, 0o755), mountTmpfs(disk, overlay.RoomOf(size).Options())); err != nil {
		return nil, err
	}
	return storeOn(disk, size)
}

func storeOn(disk string, size int64) (*store.Store, error) {
	if err := os.Mkdir(disk+filesDir, 0o755); err != nil {
		return nil, err
	}
	root, err := unix.Open(disk+filesDir, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return store.New(root, size), nil
}

// mountDisk is the folder of a view that has a disk of its own.
func (a Agent) mountDisk(view int) string { return fmt.Sprint(a.Disk, "-", view) }

func (a Agent) makeStore() (*store.Store, error) {
	files, err := a.ownStore()
	if err != nil {
		return nil, err
	}
	for i, view := range a.Views {
		if view.Size > 0 {
			own, err := newStore(a.mountDisk(i), view.Size)
			if err != nil {
				return nil, err
			}
			files.Mount(view.Path, own, view.Writable)
		}
	}
	if !a.overlays() {
		return files, nil
	}
	image := store.Image{Opaque: "trusted.overlay.opaque", Under: func(p string) bool { return guest.Overlaid(a.Views, p) }}
	if a.InUserNamespace {
		image.Opaque = "user.overlay.opaque"
	}
	image.Root, err = unix.Open(a.Root, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	files.LieOver(image)
	return files, errors.Join(err, os.Mkdir(a.Disk+workDir, 0o755), os.Mkdir(a.Disk+mergedDir, 0o755))
}

// enter mounts the views, and leaves all else behind. The agent keeps the whole store through its descriptor.
func (a Agent) enter(files *store.Store, furnish func() error) error {
	root, err := a.merge()
	if err != nil {
		return err
	}
	mounts, err := a.gatherViews(files)
	if err != nil {
		return err
	}
	if err := unix.Chdir(root); err != nil {
		return err
	}
	// Parts of the workspace need places to be mounted at, which the read-only root cannot give.
	scaffold := slices.ContainsFunc(a.Views, func(v guest.View) bool { return layer.Within(v.Path, sandbox.Workspace) }) &&
		!slices.ContainsFunc(a.Views, func(v guest.View) bool { return v.Path == sandbox.Workspace })
	if scaffold {
		if err := mountTmpfs("."+sandbox.Workspace, "mode=755"); err != nil {
			return err
		}
	}
	if err := mounts.attach(); err != nil {
		return err
	}
	if scaffold {
		if err := restrict(unix.AT_FDCWD, "."+sandbox.Workspace, 0, readOnly); err != nil {
			return err
		}
	}
	if err := mountDev(int64(cmp.Or(a.Resources.Memory, a.Resources.Disk))); err != nil {
		return err
	}
	if err := furnish(); err != nil {
		return err
	}
	return pivot()
}

// merge lays the store over the image if any view needs that, and returns the mount that becomes the root.
func (a Agent) merge() (string, error) {
	if !a.overlays() {
		return a.Root, nil
	}
	// A renamed folder or a change of mode alone would be kept in a form that the store does not read.
	options := "redirect_dir=off,metacopy=off,index=off"
	if a.InUserNamespace {
		options = "userxattr"
	}
	err := mountOverlay(a.Disk+mergedDir, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,%s", a.Root, a.Disk+filesDir, a.Disk+workDir, options))
	if a.Views[0].Path == "/" {
		return a.Disk + mergedDir, err
	}
	return a.Root, err
}

func (a Agent) gatherViews(files *store.Store) (mounts, error) {
	var all mounts
	for _, kept := range a.Kept {
		if !guest.Overlaid(a.Views, kept) {
			// The layers could have put a link in its way.
			if err := files.Ensure(kept); err != nil {
				return nil, err
			}
		}
		if err := all.add(a.Root+kept, kept, readOnly); err != nil {
			return nil, err
		}
	}
	for i, view := range a.Views {
		from, attributes := a.Disk+filesDir, readOnly
		switch {
		case view.Overlay:
			from = a.Disk + mergedDir
		case view.Size > 0:
			from = a.mountDisk(i) + filesDir
		case a.Base != nil && layer.Within(view.Path, sandbox.Workspace):
			from = a.Disk + overlay.Merged
		}
		if view.Writable {
			attributes &^= unix.MOUNT_ATTR_RDONLY
		}
		if view.Path == "/" {
			continue
		}
		if err := all.add(from+view.Path, view.Path, attributes); err != nil {
			return nil, err
		}
	}
	return all, nil
}
