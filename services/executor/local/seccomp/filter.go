//go:build linux && (amd64 || arm64)

// Package seccomp builds and installs the list of system calls that a guest's commands may make.
package seccomp

import (
	"fmt"
	"math"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Offsets in the kernel's description of a call. Both architectures are little-endian.
const (
	number = 0
	abi    = 4
)

func low(arg uint32) uint32  { return 16 + 8*arg }
func high(arg uint32) uint32 { return low(arg) + 4 }

// Verdicts.
const (
	allow    = unix.SECCOMP_RET_ALLOW
	deny     = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	noFamily = unix.SECCOMP_RET_ERRNO | uint32(unix.EAFNOSUPPORT)
	// unknown makes a program fall back on an older call.
	unknown = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
)

type program = []unix.SockFilter

// Options are the calls that differ from one box to another.
type Options struct {
	// Clone3 opens that call for a thread that needs it. A filter cannot read its flags, so the caller must
	// forbid new user namespaces in another way.
	Clone3 bool
	// NoMemfd denies files in memory, which have no path by which to keep them from being executed.
	NoMemfd bool
	// Mounts opens the calls with which a trusted program makes a sandbox of its own. As with Clone3, the
	// caller must forbid new user namespaces.
	Mounts bool
}

// Install binds the calling thread, and every process that it starts, for good.
func Install(o Options) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("set no_new_privs: %w", err)
	}
	code := filter(o)
	header := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&header))); errno != 0 {
		return fmt.Errorf("install the seccomp filter: %w", errno)
	}
	return nil
}

func filter(o Options) program {
	clone3, memfd := unknown, uint32(allow)
	if o.Clone3 {
		clone3 = allow
	}
	if o.NoMemfd {
		memfd = deny
	}
	var mounts program
	if o.Mounts {
		mounts = oneOf([]uint32{unix.SYS_UNSHARE, unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT}, verdict(allow))
	}
	return slices.Concat(
		load(abi), unless(nativeABI, verdict(unix.SECCOMP_RET_KILL_PROCESS)),
		load(number),
		when(unix.SYS_CLONE3, verdict(clone3)),
		when(unix.SYS_MEMFD_CREATE, verdict(memfd)),
		mounts,
		argumentRules(),
		allowOnly(slices.Concat(calls, archCalls)),
	)
}

// argumentRules judges the calls that are safe with some arguments only.
func argumentRules() program {
	const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	const socketType = 0xf // the rest are flags
	const addrNoRandomize, queryPersonality = 0x40000, 0xffffffff
	internet := slices.Concat(
		load(low(1)), mask(socketType), oneOf([]uint32{unix.SOCK_STREAM, unix.SOCK_DGRAM}, slices.Concat(
			load(low(2)),
			oneOf([]uint32{0, unix.IPPROTO_TCP, unix.IPPROTO_UDP, unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6}, verdict(allow)),
		)),
		verdict(unix.SECCOMP_RET_ERRNO|uint32(unix.EPROTONOSUPPORT)),
	)
	return slices.Concat(
		// The agent gives each command a cgroup namespace. A command lacks the capability to make one.
		when(unix.SYS_CLONE, load(low(0)), mask(namespaces), when(0, verdict(allow)), verdict(deny)),
		when(unix.SYS_UNSHARE, load(low(0)), mask(^uint32(unix.CLONE_FS|unix.CLONE_FILES|unix.CLONE_SYSVSEM)),
			when(0, verdict(allow)), verdict(deny)),
		when(unix.SYS_SOCKET, load(low(0)),
			when(unix.AF_UNIX, verdict(allow)),
			oneOf([]uint32{unix.AF_INET, unix.AF_INET6}, internet),
			when(unix.AF_NETLINK, load(low(2)), when(unix.NETLINK_ROUTE, verdict(allow))),
			verdict(noFamily)),
		when(unix.SYS_SOCKETPAIR, load(low(0)), when(unix.AF_UNIX, verdict(allow)), verdict(noFamily)),
		when(unix.SYS_IOCTL, load(low(1)), oneOf([]uint32{unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCSETD}, verdict(deny)), verdict(allow)),
		when(unix.SYS_PERSONALITY, load(low(0)), oneOf([]uint32{0, addrNoRandomize, queryPersonality}, verdict(allow)), verdict(deny)),
		// A shared user id is enough to set another process's limits, the agent's among them.
		when(unix.SYS_PRLIMIT64,
			load(low(0)), when(0, verdict(allow)),
			load(low(2)), when(0, load(high(2)), when(0, verdict(allow))),
			verdict(deny)),
	)
}

// span is a run of calls that have one verdict. It ends where the next begins.
type span struct{ first, verdict uint32 }

// allowOnly allows the listed calls and denies those between them. Those above are newer than the list, or of the x32 ABI.
func allowOnly(numbers []uint32) program {
	slices.Sort(numbers)
	spans := []span{{0, deny}}
	for i, n := range numbers {
		if i == 0 || numbers[i-1]+1 < n {
			spans = append(spans, span{n, allow})
		}
		if i == len(numbers)-1 {
			spans = append(spans, span{n + 1, unknown})
		} else if numbers[i+1] > n+1 {
			spans = append(spans, span{n + 1, deny})
		}
	}
	return search(spans)
}

// search halves the spans at each test, because the kernel tries the filter on every call's number as it installs
// it, and does so for every box.
func search(spans []span) program {
	if len(spans) == 1 {
		return verdict(spans[0].verdict)
	}
	half := len(spans) / 2
	return slices.Concat(below(spans[half].first, search(spans[:half])), search(spans[half:]))
}

func load(offset uint32) program {
	return program{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}
func mask(bits uint32) program {
	return program{{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: bits}}
}
func verdict(v uint32) program { return program{{Code: unix.BPF_RET | unix.BPF_K, K: v}} }

// when runs body if the loaded word is value.
func when(value uint32, body ...program) program {
	return oneOf([]uint32{value}, slices.Concat(body...))
}

func oneOf(values []uint32, body program) program {
	var code program
	for i, value := range values {
		code = append(code, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jt: jump(len(values) - 1 - i)})
	}
	code[len(code)-1].Jf = jump(len(body))
	return append(code, body...)
}

func unless(value uint32, body program) program {
	return append(program{{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jt: jump(len(body))}}, body...)
}

func below(value uint32, body program) program {
	return append(program{{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: value, Jt: jump(len(body))}}, body...)
}

// jump is the offset that passes over some instructions. One that wrapped would land on another call's verdict.
func jump(over int) uint8 {
	if over > math.MaxUint8 {
		panic("seccomp: a jump is too long for its instruction")
	}
	return uint8(over)
}
