//go:build linux && (amd64 || arm64)

package jail

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/guest/store"
	"github.com/triplane-run/triplane/services/executor/layer"
)

// staging is where the store, and then the new root, are attached in the box's copy of the host's
// mounts. Any folder would do; this one always exists.
const staging = "/dev"

// root builds the guest's root. Until the last step it is the working directory.
type root struct {
	config Config
	mounts []mount
	store  int
}

// gather takes all that is needed from the host's filesystem.
func gather(config Config) (*root, error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, fmt.Errorf("make the mounts private: %w", err)
	}
	r := &root{config: config}
	for _, bind := range config.Image.Binds {
		if err := r.add(unix.AT_FDCWD, bind.Source, bind.Target, readOnly); err != nil {
			return nil, err
		}
	}
	for _, device := range devices {
		if err := r.add(unix.AT_FDCWD, device, device, readOnly&^unix.MOUNT_ATTR_NODEV); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *root) add(dir int, source, target string, attributes uint64) error {
	tree, err := cloneTree(dir, source, attributes)
	if err != nil {
		return fmt.Errorf("show %s to the guest: %w", target, err)
	}
	r.mounts = append(r.mounts, mount{target: target, tree: tree})
	return nil
}

func (r *root) makeStore() (err error) {
	// Empty files take no space but do take kernel memory, so their number is capped as well.
	files := min(max(r.config.Disk/4096, 1<<10), 1<<21)
	if err := mountTmpfs(staging, fmt.Sprintf("mode=755,size=%d,nr_inodes=%d", r.config.Disk, files)); err != nil {
		return err
	}
	r.store, err = unix.Open(staging, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return err
}

// enter builds the root, and leaves the host's behind. The agent keeps the whole store through its
// descriptor; the guest sees only the views.
func (r *root) enter(files *store.Store, views []guest.View) error {
	if err := r.addViews(files, views); err != nil {
		return err
	}
	if err := errors.Join(mountTmpfs(staging, "mode=755"), unix.Chdir(staging)); err != nil {
		return fmt.Errorf("make the root: %w", err)
	}
	if err := r.fill(); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("enter the root: %w", err)
	}
	// The old root now lies on top of the new one.
	if err := errors.Join(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/")); err != nil {
		return fmt.Errorf("leave the host's root: %w", err)
	}
	return restrict(unix.AT_FDCWD, "/", 0, readOnly)
}

func (r *root) addViews(files *store.Store, views []guest.View) error {
	for _, view := range views {
		for _, bind := range r.config.Image.Binds {
			// A tool folder may lie in a view, where the layers could have put a link in its way.
			if layer.Within(bind.Target, view.Path) {
				if err := files.Ensure(bind.Target); err != nil {
					return err
				}
			}
		}
		attributes := readOnly
		if view.Writable {
			attributes &^= unix.MOUNT_ATTR_RDONLY
		}
		if err := r.add(r.store, "."+view.Path, view.Path, attributes); err != nil {
			return err
		}
	}
	return nil
}

func (r *root) fill() error {
	if err := errors.Join(r.makeFiles(), makeDev(r.config.SharedMemory)); err != nil {
		return err
	}
	slices.SortStableFunc(r.mounts, func(a, b mount) int { return cmp.Compare(a.target, b.target) })
	for _, m := range r.mounts {
		if err := m.attach(); err != nil {
			return fmt.Errorf("mount %s: %w", m.target, err)
		}
	}
	if r.config.Gateway {
		if err := installTrust(r.config.Image.Stores); err != nil {
			return fmt.Errorf("trust the gateway's CA: %w", err)
		}
	}
	for _, hidden := range r.config.Image.Hidden {
		if err := cover(hidden); err != nil {
			return err
		}
	}
	return makeProc()
}

func (r *root) makeFiles() error {
	for name, content := range r.config.Image.Files {
		if err := errors.Join(os.MkdirAll("."+path.Dir(name), 0o755), os.WriteFile("."+name, []byte(content), 0o644)); err != nil {
			return err
		}
	}
	for name, target := range r.config.Image.Links {
		if err := os.Symlink(target, "."+name); err != nil {
			return err
		}
	}
	return nil
}
