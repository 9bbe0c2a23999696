//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

// makeDev makes the links of /dev, and an empty file or folder for each of its mounts.
func makeDev() error {
	err := errors.Join(
		os.MkdirAll("dev/pts", 0o755), os.Mkdir("dev/shm", 0o755),
		os.Symlink("pts/ptmx", "dev/ptmx"),
		os.Symlink("/proc/self/fd", "dev/fd"),
		os.Symlink("/proc/self/fd/0", "dev/stdin"),
		os.Symlink("/proc/self/fd/1", "dev/stdout"),
		os.Symlink("/proc/self/fd/2", "dev/stderr"),
	)
	for _, device := range devices {
		err = errors.Join(err, unix.Mknod("."+device, unix.S_IFREG|0o644, 0))
	}
	return err
}

func (all *mounts) addDevices() error {
	for _, device := range devices {
		if err := all.add(device, device, readOnly&^unix.MOUNT_ATTR_NODEV); err != nil {
			return err
		}
	}
	return nil
}

// mountDev gives the guest terminals and shared memory of its own.
func mountDev(sharedMemory int64) error {
	err := errors.Join(
		unix.Mount("devpts", "dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620,max=256"),
		mountTmpfs("dev/shm", fmt.Sprintf("mode=1777,size=%d,nr_inodes=65536", sharedMemory)),
	)
	if err != nil {
		return fmt.Errorf("make /dev: %w", err)
	}
	return nil
}

func mountProc(options string) error {
	if err := unix.Mount("proc", "proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, options); err != nil {
		return fmt.Errorf("mount /proc: %w; a container that masks parts of its own /proc forbids this, "+
			"so start it with --security-opt systempaths=unconfined", err)
	}
	return nil
}

// masked are the parts of /proc that describe or control the host.
var masked = []string{
	"acpi", "asound", "bus", "cmdline", "fs", "interrupts", "irq", "kallsyms", "kcore", "key-users", "keys",
	"latency_stats", "sched_debug", "scsi", "sysrq-trigger", "timer_list",
}

func makeProc() error {
	// A command sees only the processes that it could trace, which the agent is not.
	if err := mountProc("hidepid=ptraceable"); err != nil {
		return err
	}
	// Both settings belong to the box's own namespaces.
	err := errors.Join(
		os.WriteFile("proc/sys/user/max_user_namespaces", []byte("0"), 0),
		os.WriteFile("proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0),
		unix.Mount("proc/sys", "proc/sys", "", unix.MS_BIND, ""),
		restrict(unix.AT_FDCWD, "proc/sys", 0, readOnly),
	)
	if err != nil {
		return fmt.Errorf("set up /proc/sys: %w", err)
	}
	for _, name := range masked {
		if err := cover("/proc/"+name, "./dev/null"); err != nil {
			return err
		}
	}
	return nil
}
