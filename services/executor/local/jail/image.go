//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/local/rootfs"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// parts is a plan of a root, with all that it needs from the host's filesystem.
type parts struct {
	rootfs.Image
	mounts mounts
	trust  bool
}

// treePlace is where an unpacked image is attached, beside the root that will lie over it.
const treePlace = "/tree"

// blankFile covers a hidden file. It lies beside the root, and is not a device, which a view could not show.
const blankFile = staging + "/blank"

func gather(image rootfs.Image) (*parts, error) {
	p := &parts{Image: image}
	if image.Tree != "" {
		return p, p.mounts.add(image.Tree, treePlace, readOnly)
	}
	for _, bind := range image.Binds {
		if err := p.mounts.add(bind.Source, bind.Target, readOnly); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// mountPoints lists the folders that the guest's root needs. Whether a path in the workspace is a file is
// not known until the layers come, so the agent makes those places.
func mountPoints(g Guest) []string {
	points := slices.Clone(g.Kept)
	for _, view := range g.Views {
		if layer.Within(view.Path, sandbox.Workspace) {
			points = append(points, sandbox.Workspace)
		} else if !view.Overlay {
			points = append(points, view.Path)
		}
	}
	return points
}

// begin starts a root at a new folder in staging, and makes that the working directory.
func (p *parts) begin(root string) error {
	err := errors.Join(os.Mkdir(root, 0o755), mountTmpfs(root, "mode=755"), unix.Chdir(root))
	if err == nil {
		err = errors.Join(p.makeFiles(), makeDev(), os.Mkdir("proc", 0o755))
	}
	if err == nil && p.trust {
		err = beginTrust()
	}
	if err == nil && p.Tree == "" {
		err = p.mounts.attach()
	}
	if err != nil {
		return fmt.Errorf("make the root: %w", err)
	}
	return nil
}

// finish adds places for mounts and the tails of the trust stores, and makes the root read-only.
func (p *parts) finish(root string, points []string, tails map[string][]byte) error {
	err := finishTrust(tails)
	for _, point := range points {
		err = errors.Join(err, os.MkdirAll("."+point, 0o755))
	}
	if err == nil && p.Tree != "" {
		err = p.overlayTree(root)
	}
	if err == nil {
		// What is mounted in it has its own restrictions.
		err = restrict(unix.AT_FDCWD, root, 0, readOnly)
	}
	if err == nil && p.Tree == "" {
		err = p.coverHost()
	}
	if err != nil {
		return fmt.Errorf("make the root: %w", err)
	}
	return nil
}

func (p *parts) makeFiles() error {
	for name, content := range p.Files {
		if err := errors.Join(os.MkdirAll("."+path.Dir(name), 0o755), os.WriteFile("."+name, []byte(content), 0o644)); err != nil {
			return err
		}
	}
	for name, target := range p.Links {
		if err := os.Symlink(target, "."+name); err != nil {
			return err
		}
	}
	return nil
}

// coverHost replaces or hides files of the host's. It comes last, so that it finds them as the job will.
func (p *parts) coverHost() error {
	if p.trust {
		if err := mountStores(p.Stores); err != nil {
			return err
		}
	}
	if len(p.Hidden) == 0 {
		return nil
	}
	if err := makeBlank(); err != nil {
		return err
	}
	for _, hidden := range p.Hidden {
		if err := cover(hidden, blankFile); err != nil {
			return err
		}
	}
	return nil
}

// makeBlank gives the file a mount of its own, whose restrictions each cover then takes.
func makeBlank() error {
	return errors.Join(
		unix.Mknod(blankFile, unix.S_IFREG|0o644, 0),
		unix.Mount(blankFile, blankFile, "", unix.MS_BIND, ""),
		restrict(unix.AT_FDCWD, blankFile, 0, readOnly),
	)
}

// overlayTree lays what has been made over the image. Every mount point is then a folder of our own making,
// so nothing is ever mounted through one of the image's links.
func (p *parts) overlayTree(root string) error {
	if p.trust {
		linkStores(p.Stores)
	}
	if err := errors.Join(unix.Chdir(staging), p.mounts.attach()); err != nil {
		return err
	}
	return mountOverlay(root, "lowerdir="+root+":"+staging+treePlace)
}
