//go:build linux && (amd64 || arm64)

package warden

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/rootfs"
	"github.com/triplane-run/triplane/services/executor/local/seccomp"
)

var errNUL = errors.New("the command holds a NUL byte")

// child is a process on its way to becoming the command. [syscall.ForkExec] cannot make it: the child must
// have its tracer and its filters before its first program starts, and the warden must not have the filters.
type child struct {
	pid   int
	steps []step
	// gate holds the child until it is closed. On failed, it names a step that went wrong.
	gate, failed *os.File
	pinned       runtime.Pinner
}

// step is a system call that the child makes.
type step struct {
	name   string
	number uintptr
	args   [3]uintptr
	// own is set where a failure is the command's, and not the platform's.
	own bool
}

// misstep is what the child writes before it gives up.
type misstep struct{ Step, Errno uint32 }

// fork returns a child that waits for release. Without files it has no input, and the warden's own output.
func fork(order Order, files []uintptr, terminal bool) (*child, error) {
	if slices.ContainsFunc(slices.Concat(order.Argv, order.Env, []string{order.Program, order.Dir}), hasNUL) {
		return nil, errNUL
	}
	var gate, failed [2]int
	if err := errors.Join(unix.Pipe2(gate[:], unix.O_CLOEXEC), unix.Pipe2(failed[:], unix.O_CLOEXEC)); err != nil {
		return nil, err
	}
	defer unix.Close(gate[0])
	defer unix.Close(failed[1])
	null, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(null)

	c := &child{gate: os.NewFile(uintptr(gate[1]), "gate"), failed: os.NewFile(uintptr(failed[0]), "failed")}
	defer c.pinned.Unpin()
	c.add("let go of the gate", unix.SYS_CLOSE, uintptr(gate[1]))
	c.add("wait for the warden", unix.SYS_READ, uintptr(gate[0]), address(c, new(byte)), 1)
	if files == nil {
		files = []uintptr{uintptr(null)}
	}
	for i, fd := range files {
		c.add("take its input and output", unix.SYS_DUP3, fd, uintptr(i), 0)
	}
	c.confine(order.Listed, terminal)
	c.steps = append(c.steps,
		step{own: true, number: unix.SYS_CHDIR, args: [3]uintptr{c.text(order.Dir)}},
		step{own: true, number: unix.SYS_EXECVE, args: [3]uintptr{c.text(order.Program), c.texts(order.Argv), c.texts(order.Env)}})
	pid, errno := cloneAndTake(c.steps, uintptr(failed[1]))
	if errno != 0 {
		return nil, fmt.Errorf("fork: %w", errno)
	}
	c.pid = int(pid)
	ids := fmt.Appendf(nil, "%d 0 1\n", rootfs.User)
	return c, errors.Join(os.WriteFile(fmt.Sprint("/proc/", pid, "/uid_map"), ids, 0), os.WriteFile(fmt.Sprint("/proc/", pid, "/gid_map"), ids, 0))
}

func (c *child) confine(listed, terminal bool) {
	watches := watched(listed)
	if terminal {
		c.add("start a session", unix.SYS_SETSID)
		c.add("take the terminal", unix.SYS_IOCTL, 0, unix.TIOCSCTTY)
		watches = append(watches, choosingJob)
	} else {
		// Not a session: gVisor hangs up on an orphaned group whenever one member ends while another is stopped.
		c.add("start a process group", unix.SYS_SETPGID)
	}
	c.add("enter the guest's root", unix.SYS_CHROOT, c.text(Root))
	c.add("take the guest's group", unix.SYS_SETRESGID, rootfs.User, rootfs.User, rootfs.User)
	c.add("take the guest's user", unix.SYS_SETRESUID, rootfs.User, rootfs.User, rootfs.User)
	for capability := uintptr(0); unix.Prctl(unix.PR_CAPBSET_READ, capability, 0, 0, 0) == nil; capability++ {
		c.add("bound the capabilities", unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability)
	}
	c.add("drop the capabilities", unix.SYS_CAPSET,
		address(c, &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}), address(c, &[2]unix.CapUserData{}))
	c.add("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	for _, code := range [][]unix.SockFilter{seccomp.Tracing(watches), seccomp.ForGVisor(seccomp.Options{NoMemfd: listed})} {
		c.add("install a filter", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, address(c, &unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}))
	}
}

func (c *child) add(name string, number uintptr, args ...uintptr) {
	s := step{name: name, number: number}
	copy(s.args[:], args)
	c.steps = append(c.steps, s)
}

// address keeps a value where it is until the fork.
func address[T any](c *child, value *T) uintptr {
	c.pinned.Pin(value)
	return uintptr(unsafe.Pointer(value))
}

func (c *child) text(s string) uintptr { return address(c, &[]byte(s + "\x00")[0]) }

func (c *child) texts(all []string) uintptr {
	addresses := make([]uintptr, len(all)+1)
	for i, s := range all {
		addresses[i] = c.text(s)
	}
	return address(c, &addresses[0])
}

func hasNUL(s string) bool { return strings.Contains(s, "\x00") }

// cloneAndTake returns only in the parent. The child has no Go runtime, so this must not allocate or grow its stack.
//
//go:nosplit
//go:norace
func cloneAndTake(steps []step, failed uintptr) (uintptr, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, unix.CLONE_NEWUSER|uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		return pid, errno
	}
	var last misstep
	for i := 0; i < len(steps) && errno == 0; i++ {
		_, _, errno = syscall.RawSyscall6(steps[i].number, steps[i].args[0], steps[i].args[1], steps[i].args[2], 0, 0, 0)
		last = misstep{Step: uint32(i), Errno: uint32(errno)}
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, failed, uintptr(unsafe.Pointer(&last)), unsafe.Sizeof(last), 0, 0, 0)
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 1, 0, 0, 0, 0, 0)
	}
}

func (c *child) release() error { return c.gate.Close() }

// refusal follows the child's end. It is zero if the command started.
func (c *child) refusal() (syscall.Errno, error) {
	var m misstep
	switch err := binary.Read(c.failed, binary.NativeEndian, &m); {
	case errors.Is(err, io.EOF):
		return 0, nil
	case err != nil:
		return 0, err
	case int(m.Step) < len(c.steps) && !c.steps[m.Step].own:
		return 0, fmt.Errorf("%s: %w", c.steps[m.Step].name, syscall.Errno(m.Errno))
	}
	return syscall.Errno(m.Errno), nil
}
