//go:build linux && amd64

package inside

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/local/rootfs"
	"github.com/triplane-run/triplane/services/executor/microvm/kernel"
)

// What the host and the guest agree on.
const (
	// Program is where the initramfs has this binary. Its arguments are the modules to load.
	Program = "/triplane-init"
	// RootTag names the virtiofs device that has the guest's root.
	RootTag = "root"
	// ChannelPort is the serial port to the executor.
	ChannelPort = 1
	// RelayPort leads to the monitor, and starts with the Config.
	RelayPort = 2
)

const (
	// agentName is the argv[0] of Program's second run, if it needs one.
	agentName = "triplane-vm-agent"

	imageDir   = "/image"
	cgroupsDir = "/cgroups"
)

// capabilities are the agent's: those of a native one, and what a machine of its own adds.
var capabilities = append(slices.Clone(jail.Capabilities), unix.CAP_CHOWN, unix.CAP_FOWNER, unix.CAP_SYS_TIME, unix.CAP_SYS_BOOT)

// Main runs a VM's first process and stops the VM, if that is what this process was started as. Otherwise it returns.
func Main() {
	if len(os.Args) == 0 || os.Getpid() != 1 {
		return
	}
	var err error
	switch os.Args[0] {
	case Program:
		err = boot(os.Args[1:])
	case agentName:
		err = serve()
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		_ = unix.IoctlSetInt(unix.Stderr, unix.TCSBRK, 1) // waits until the console has taken it
	}
	// QEMU is told to exit instead. Should this fail, the end of init has the same effect.
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
	os.Exit(1)
}

// boot does what only root can, and runs the agent.
func boot(modules []string) error {
	if err := kernel.LoadModules(modules...); err != nil {
		return err
	}
	if err := wakeProcessors(); err != nil {
		return fmt.Errorf("start the other processors: %w", err)
	}
	if err := leaveInitramfs(); err != nil {
		return fmt.Errorf("leave the initramfs: %w", err)
	}
	err := errors.Join(
		mount("devtmpfs", "/dev", "devtmpfs", 0),
		mount("proc", "/proc", "proc", 0),
		mount("cgroup2", cgroupsDir, "cgroup2", 0),
		mount(RootTag, imageDir, "virtiofs", unix.MS_RDONLY|unix.MS_NODEV),
	)
	if err != nil {
		return err
	}
	err = errors.Join(
		unix.Sethostname([]byte(rootfs.Hostname)),
		unix.Setdomainname(nil),
		unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 1 << 16, Max: 1 << 19}),
		// The kernel's own guess, from the size of memory, might be below the contract's limit.
		unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}),
		os.WriteFile("/proc/sys/kernel/threads-max", []byte("4194304"), 0),
		os.WriteFile("/proc/sys/kernel/pid_max", []byte("4194304"), 0),
		// The agent stays in the root cgroup, and starts commands in another.
		os.WriteFile(cgroupsDir+"/cgroup.subtree_control", []byte("+cpu +memory +pids"), 0),
		os.Chown(cgroupsDir+"/cgroup.procs", rootfs.User, rootfs.User),
	)
	if err != nil {
		return fmt.Errorf("set up the machine: %w", err)
	}
	if err := becomeAgent(); err != nil {
		return fmt.Errorf("give up root: %w", err)
	}
	return serve()
}

// wakeProcessors starts those that the kernel has booted without.
func wakeProcessors() error {
	const place = "/sys"
	if err := mount("sysfs", place, "sysfs", 0); err != nil {
		return err
	}
	switches, err := filepath.Glob(place + "/devices/system/cpu/cpu[1-9]*/online")
	for _, online := range switches {
		err = errors.Join(err, os.WriteFile(online, []byte("1"), 0))
	}
	return errors.Join(err, unix.Unmount(place, 0))
}

// leaveInitramfs makes the root a second mount of the same files, because pivot_root refuses to move the first.
func leaveInitramfs() error {
	const place = "/root"
	if err := mount("/", place, "", unix.MS_BIND); err != nil {
		return err
	}
	return errors.Join(unix.Chdir(place), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."))
}

func mount(source, place, kind string, flags uintptr) error {
	if err := errors.Join(os.MkdirAll(place, 0o755), unix.Mount(source, place, kind, flags|unix.MS_NOSUID, "")); err != nil {
		return fmt.Errorf("mount %s: %w", place, err)
	}
	return nil
}

// becomeAgent takes the guest's user id and keeps the capabilities. In a binary built with cgo only the calling
// thread can be made to do that, and running the program again is how it becomes the only one.
func becomeAgent() error {
	runtime.LockOSThread()
	call := syscall.AllThreadsSyscall6
	_, _, errno := call(unix.SYS_GETPID, 0, 0, 0, 0, 0, 0)
	withCgo := errno == unix.ENOTSUP
	if withCgo {
		call = syscall.RawSyscall6
	}
	var mask uint32 // all of them are among the first 32
	for _, c := range capabilities {
		mask |= 1 << c
	}
	held.header.Version = unix.LINUX_CAPABILITY_VERSION_3
	held.sets[0] = unix.CapUserData{Effective: mask, Permitted: mask, Inheritable: mask}
	steps := [][4]uintptr{
		{unix.SYS_PRCTL, unix.PR_SET_KEEPCAPS, 1},
		{unix.SYS_SETRESGID, rootfs.User, rootfs.User, rootfs.User},
		{unix.SYS_SETRESUID, rootfs.User, rootfs.User, rootfs.User},
		{unix.SYS_CAPSET, uintptr(unsafe.Pointer(&held.header)), uintptr(unsafe.Pointer(&held.sets))},
	}
	for _, step := range steps {
		if _, _, errno := call(step[0], step[1], step[2], step[3], 0, 0, 0); errno != 0 {
			return errno
		}
	}
	if !withCgo {
		runtime.UnlockOSThread()
		return nil
	}
	for _, c := range capabilities {
		if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, c, 0, 0); err != nil {
			return err
		}
	}
	return unix.Exec(Program, []string{agentName}, os.Environ())
}

// held is what capset reads. It lies here, where it cannot move.
var held struct {
	header unix.CapUserHeader
	sets   [2]unix.CapUserData
}
