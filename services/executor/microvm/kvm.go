//go:build linux && amd64

package microvm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// kvmDevice is the only path at which QEMU looks.
const kvmDevice = "/dev/kvm"

// checkKVM says why QEMU could not open the device, and does not open it.
func checkKVM(device string, asRoot bool) error {
	const otherwise = "or turn drivers.microvm.kvm off"
	info, err := os.Stat(device)
	switch {
	case err != nil || info.Mode()&fs.ModeCharDevice == 0:
		return fmt.Errorf("there is no device %s: turn on virtualization, load kvm_intel or kvm_amd and pass the device to any container, %s", device, otherwise)
	case asRoot && info.Mode()&0o006 != 0o006 && !hasACL(device):
		return fmt.Errorf("QEMU never runs as root, and may not open %s: run `setfacl -m u:1900000000:rw %[1]s`, %s", device, otherwise)
	case unix.Access(device, unix.R_OK|unix.W_OK) != nil:
		return fmt.Errorf("this user may not open %s: add it to the device's group, %s", device, otherwise)
	}
	return nil
}

func hasACL(file string) bool {
	_, err := unix.Getxattr(file, "system.posix_acl_access", nil)
	return err == nil
}

// bringKVM calls enter, which leaves the host's root, and mounts the device in the new one.
func bringKVM(device string, enter func() error) error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, device, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return fmt.Errorf("find %s: %w", device, err)
	}
	defer unix.Close(tree)
	if err := enter(); err != nil {
		return err
	}
	err = errors.Join(unix.MoveMount(tree, "", unix.AT_FDCWD, kvmDevice, unix.MOVE_MOUNT_F_EMPTY_PATH), unix.Access(kvmDevice, unix.R_OK|unix.W_OK))
	if err != nil {
		return fmt.Errorf("give %s to QEMU: %w: let the sandbox's user on the host read and write it", device, err)
	}
	return nil
}
