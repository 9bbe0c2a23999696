//go:build linux

package vm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// borrowed is what a machine sees of the host. It writes to a layer of its own above each.
var borrowed = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc/alternatives"}

// systemFolders leaves out what is missing or a link.
func systemFolders() (folders []string) {
	for _, dir := range borrowed {
		if info, err := os.Lstat(dir); err == nil && info.IsDir() {
			folders = append(folders, dir)
		}
	}
	return folders
}

// trees returns detached mounts of the disk, each system folder and each drive, in that order.
func (m *Machine) trees(c Config, system []string) (trees []*os.File, err error) {
	users, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", m.agent.Process.Pid))
	if err != nil {
		return nil, err
	}
	defer users.Close()
	add := func(dir string, readOnly bool) error {
		fd, err := unix.OpenTree(unix.AT_FDCWD, dir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
		if err != nil {
			return fmt.Errorf("show %s: %w", dir, err)
		}
		trees = append(trees, os.NewFile(uintptr(fd), dir))
		// A copy of a shared mount would pass the machine's own mounts on to the host.
		attr := unix.MountAttr{Propagation: unix.MS_PRIVATE}
		if readOnly {
			attr.Attr_set = unix.MOUNT_ATTR_RDONLY
		}
		return unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH, &attr)
	}
	if err := errors.Join(adopt(c.Disk, 0), add(c.Disk, false)); err != nil {
		return trees, err
	}
	for _, dir := range system {
		if err := add(dir, true); err != nil {
			return trees, err
		}
		// This makes the host root's files the machine root's. Where the filesystem cannot, they are nobody's.
		_ = unix.MountSetattr(int(trees[len(trees)-1].Fd()), "", unix.AT_EMPTY_PATH,
			&unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(users.Fd())})
	}
	for _, d := range c.Drives {
		if err := errors.Join(adopt(d.Folder, userID), add(d.Folder, d.ReadOnly)); err != nil {
			return trees, err
		}
	}
	return trees, nil
}

// adopt gives a folder to a user of the machine, unless a machine has had it before.
func adopt(dir string, id int) error {
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil || stat.Uid >= firstID {
		return err
	}
	return errors.Join(os.Chown(dir, firstID+id, firstID+id), os.Chmod(dir, 0o755))
}

// Copy copies a disk or a drive to a path where there is nothing yet.
func Copy(from, to string) error {
	if out, err := exec.Command("cp", "--archive", "--reflink=auto", from, to).CombinedOutput(); err != nil {
		return fmt.Errorf("copy a disk: %w: %s", err, out)
	}
	return nil
}

// Size adds up the files of a disk.
func Size(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error { // what cannot be read counts for nothing
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
