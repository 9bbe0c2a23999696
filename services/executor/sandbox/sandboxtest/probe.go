//go:build linux

package sandboxtest

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// probePath is where the test binary lies in a box. Only under that name does it act as the probe.
const probePath = sandbox.Inbox + "/probe"

// probeBox returns a box that holds the probe, beside the given files.
func (f *fixture) probeBox(items ...item) testBox { return f.create(f.probeSpec(items...)) }

func (f *fixture) probeSpec(items ...item) sandbox.Spec {
	self, err := os.ReadFile("/proc/self/exe")
	require.NoError(f, err)
	return f.spec(layerOf(append(items, file(probePath, string(self)).mode(0o755))...))
}

// probe runs inside a box, and prints what it finds.
func probe(action string, args []string) int {
	var err error
	switch action {
	case "map":
		err = writeThroughMapping(args[0])
	case "dial":
		_, err = net.DialTimeout(args[0], args[1], time.Minute)
	case "loopback":
		err = useLoopback()
	case "block":
		err = useBlockingSocket()
	case "ask":
		err = ask(args[0], args[1:])
	case "tell":
		err = tell(args[0], args[1])
	case "ping":
		ping(netip.MustParseAddr(args[0]))
	case "serve":
		err = serveSelf(args[0], args[1])
	case "listen":
		err = listen(args[0], args[1])
	case "share":
		shareListeners()
	case "flood":
		err = flood(args[0])
	case "reroute":
		err = addRoute()
	case "https":
		err = fetch(args[0])
	case "request":
		err = request(args)
	case "memfd":
		_, err = unix.MemfdCreate("program", 0)
	case "rename":
		err = os.Rename(args[0], args[1])
	case "terminal":
		err = useTerminal()
	case "calls":
		report(forbiddenCalls)
	case "renice":
		report(reniceAgent)
	case "agent":
		report(callsOnAgent)
		signalAgent()
	default:
		err = fmt.Errorf("no probe is named %s", action)
	}
	if err != nil {
		fmt.Println(err)
		return 1
	}
	return 0
}

// writeThroughMapping reads first, so that the write causes no fault and the kernel never hears of it.
func writeThroughMapping(name string) error {
	fd, err := unix.Open(name, unix.O_RDWR|unix.O_NOATIME, 0)
	if err != nil {
		return err
	}
	memory, err := unix.Mmap(fd, 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	fmt.Print(string(memory))
	memory[0]++
	return nil
}

func useLoopback() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 {
			fmt.Println(i.Name)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:80")
	if err != nil {
		return err
	}
	_, err = net.Dial("tcp", listener.Addr().String())
	return err
}

// listen writes to the file ready once it can be reached, and then answers everyone.
func listen(address, ready string) error {
	listener, err := net.Listen("tcp", address)
	if err == nil {
		err = os.WriteFile(ready, nil, 0o644)
	}
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			fmt.Println("a visitor")
			fmt.Fprintln(conn, "served")
			conn.Close()
		}
	}
	return err
}

func useTerminal() error {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		return err
	}
	if err := unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		return err
	}
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	if err != nil {
		return err
	}
	if err := os.WriteFile("/dev/pts/"+strconv.Itoa(number), []byte("typed"), 0); err != nil {
		return err
	}
	_, err = io.CopyN(os.Stdout, master, int64(len("typed")))
	return err
}

// call is a system call, and the error that shows it was refused. Its arguments are such that it would
// do nothing of note if it were let through, and would then end in another way.
type call struct {
	name    string
	refusal unix.Errno
	number  uintptr
	args    [4]uintptr
}

var forbiddenCalls = []call{
	{"unshare a user namespace", unix.EPERM, unix.SYS_UNSHARE, [4]uintptr{unix.CLONE_NEWUSER}},
	{"clone a user namespace", unix.EPERM, unix.SYS_CLONE, [4]uintptr{unix.CLONE_NEWUSER | unix.CLONE_FS}},
	{"setns", unix.EPERM, unix.SYS_SETNS, [4]uintptr{1 << 20}},
	{"mount", unix.EPERM, unix.SYS_MOUNT, [4]uintptr{}},
	{"open_tree", unix.EPERM, unix.SYS_OPEN_TREE, [4]uintptr{}},
	{"chroot", unix.EPERM, unix.SYS_CHROOT, [4]uintptr{}},
	{"keyctl", unix.EPERM, unix.SYS_KEYCTL, [4]uintptr{1 << 20}},
	{"add_key", unix.EPERM, unix.SYS_ADD_KEY, [4]uintptr{}},
	{"bpf", unix.EPERM, unix.SYS_BPF, [4]uintptr{1 << 20}},
	{"io_uring", unix.EPERM, unix.SYS_IO_URING_SETUP, [4]uintptr{}},
	{"perf events", unix.EPERM, unix.SYS_PERF_EVENT_OPEN, [4]uintptr{}},
	{"userfaultfd", unix.EPERM, unix.SYS_USERFAULTFD, [4]uintptr{1}},
	{"TIOCSTI", unix.EPERM, unix.SYS_IOCTL, [4]uintptr{0, unix.TIOCSTI}},
	{"TIOCSTI with high bits", unix.EPERM, unix.SYS_IOCTL, [4]uintptr{0, unix.TIOCSTI | ^uintptr(0xffffffff)}},
	{"vsock", unix.EAFNOSUPPORT, unix.SYS_SOCKET, [4]uintptr{unix.AF_VSOCK, 1 << 10}},
	{"kernel crypto", unix.EAFNOSUPPORT, unix.SYS_SOCKET, [4]uintptr{unix.AF_ALG, 1 << 10}},
	{"packet sockets", unix.EAFNOSUPPORT, unix.SYS_SOCKET, [4]uintptr{unix.AF_PACKET, 1 << 10}},
	{"netfilter", unix.EAFNOSUPPORT, unix.SYS_SOCKET, [4]uintptr{unix.AF_NETLINK, 1 << 10, unix.NETLINK_NETFILTER}},
	{"SCTP", unix.EPROTONOSUPPORT, unix.SYS_SOCKET, [4]uintptr{unix.AF_INET, unix.SOCK_STREAM | 1<<10, unix.IPPROTO_SCTP}},
}

var callsOnAgent = []call{
	{"trace", unix.EPERM, unix.SYS_PTRACE, [4]uintptr{unix.PTRACE_SEIZE, 1}},
	{"set limits", unix.EPERM, unix.SYS_PRLIMIT64, [4]uintptr{1, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&noLimit))}},
}

// noLimit is one that no kernel takes. It lies here, where it cannot move.
var noLimit = unix.Rlimit{Cur: 2, Max: 1}

var reniceAgent = []call{{"lower priority", unix.EPERM, unix.SYS_SETPRIORITY, [4]uintptr{unix.PRIO_PROCESS, 1, 19}}}

// report prints each call that was not refused.
func report(calls []call) {
	for _, c := range calls {
		if _, _, errno := unix.Syscall6(c.number, c.args[0], c.args[1], c.args[2], c.args[3], 0, 0); errno != c.refusal {
			fmt.Printf("%s: %v\n", c.name, errno)
		}
	}
}

// signalAgent sends every signal to the box's first process, in both of the ways that there are.
func signalAgent() {
	const queued = -1
	for range 50 {
		for signal := unix.Signal(1); signal <= 64; signal++ {
			info := unix.Siginfo{Signo: int32(signal), Code: queued}
			_ = unix.Kill(1, signal)
			_, _, _ = unix.Syscall(unix.SYS_RT_SIGQUEUEINFO, 1, uintptr(signal), uintptr(unsafe.Pointer(&info)))
		}
	}
}
