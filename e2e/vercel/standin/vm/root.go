//go:build linux

package vm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// stage is where the agent puts the root together, on a tmpfs of its own.
const stage = "/tmp"

// build mounts the machine's files and enters them. A disk holds `root`, and a layer for each system folder.
func (l layout) build(trees []*os.File) error {
	unix.Umask(0o022)
	disk, system, drives := trees[0], trees[1:1+len(l.System)], trees[1+len(l.System):]
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := errors.Join(mount("tmpfs", stage, ""), attach(disk, stage+"/disk")); err != nil {
		return err
	}
	const root = stage + "/disk/root"
	isNew := os.Mkdir(root, 0o755) == nil
	if err := errors.Join(unix.Mount(root, root, "", unix.MS_BIND, ""), os.Chdir(root)); err != nil {
		return err
	}
	for i, dir := range l.System {
		if err := overlay(system[i], strconv.Itoa(i), "."+dir); err != nil {
			return err
		}
	}
	if isNew {
		if err := install(l.Cwd); err != nil {
			return fmt.Errorf("install the image: %w", err)
		}
	}
	public, _ := os.ReadFile(bundle) // a host may have none
	if err := errors.Join(mount("proc", "proc", ""), mount("tmpfs", "run", "mode=755"), devices()); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("enter the root: %w", err)
	}
	if err := errors.Join(unix.Unmount(".", unix.MNT_DETACH), os.Chdir("/")); err != nil {
		return fmt.Errorf("leave the host's root: %w", err)
	}
	for i, d := range l.Drives {
		if err := attach(drives[i], d.Path); err != nil {
			return err
		}
	}
	return errors.Join(l.trust(public), unix.Sethostname([]byte("sandbox")))
}

func overlay(tree *os.File, name, place string) error {
	lower, upper, work := stage+"/lower"+name, stage+"/disk/upper"+name, stage+"/disk/work"+name
	if err := errors.Join(attach(tree, lower), os.MkdirAll(upper, 0o755), os.RemoveAll(work), os.Mkdir(work, 0o755)); err != nil {
		return err
	}
	// Without volatile, each stop would sync the host's whole disk.
	return mount("overlay", place, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,userxattr,volatile", lower, upper, work))
}

func devices() error {
	if err := mount("tmpfs", "dev", "mode=755"); err != nil {
		return err
	}
	errs := []error{mount("devpts", "dev/pts", "newinstance,ptmxmode=666"), mount("tmpfs", "dev/shm", "mode=1777")}
	for _, device := range []string{"dev/null", "dev/zero", "dev/full", "dev/random", "dev/urandom", "dev/tty"} {
		errs = append(errs, os.WriteFile(device, nil, 0o644), unix.Mount("/"+device, device, "", unix.MS_BIND, ""))
	}
	for name, target := range map[string]string{"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"} {
		errs = append(errs, os.Symlink(target, filepath.Join("dev", name)))
	}
	return errors.Join(errs...)
}

func mount(kind, place, options string) error {
	if err := errors.Join(os.MkdirAll(place, 0o755), unix.Mount(kind, place, kind, 0, options)); err != nil {
		return fmt.Errorf("mount %s at %s: %w", kind, place, err)
	}
	return nil
}

func attach(tree *os.File, place string) error {
	if err := errors.Join(os.MkdirAll(place, 0o755), unix.MoveMount(int(tree.Fd()), "", unix.AT_FDCWD, place, unix.MOVE_MOUNT_F_EMPTY_PATH)); err != nil {
		return fmt.Errorf("attach %s: %w", place, err)
	}
	return nil
}
