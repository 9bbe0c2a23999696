package warden

import (
	"encoding/binary"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/seccomp"
)

// In old releases of gVisor, Debian 12's among them, read and write fail on a TCP socket where they should wait, which
// breaks wget. recvfrom and sendto do wait, so the warden makes those in their place. A stop at every read is slow,
// so a process gets the filter for that only when it connects or accepts on a socket that blocks.

// waiting maps each broken call to the one that is made instead.
var waiting = map[uint32]uint32{
	unix.SYS_READ: unix.SYS_RECVFROM, unix.SYS_WRITE: unix.SYS_SENDTO, unix.SYS_READV: unix.SYS_RECVMSG, unix.SYS_WRITEV: unix.SYS_SENDMSG,
}

// sockets mends those calls.
type sockets struct {
	// filtered has each process that has opened a TCP socket which may block, and says whether it has the filter.
	filtered map[int]bool
	// replaced holds the own call of each thread that is making another.
	replaced map[int]registers
}

func newSockets() sockets { return sockets{filtered: map[int]bool{}, replaced: map[int]registers{}} }

// brokenSockets lists the calls at which mending starts. A release that needs stat mended is taken to need this too.
func brokenSockets() []seccomp.Watch {
	return []seccomp.Watch{{Call: unix.SYS_SOCKET}, {Call: unix.SYS_CONNECT}, {Call: unix.SYS_ACCEPT}, {Call: unix.SYS_ACCEPT4}}
}

// mend reports whether it has put another call in a thread's place. If so, restore must follow that call.
func (s sockets) mend(thread int, call *registers) (replaced bool) {
	own := *call
	switch call.number() {
	case unix.SYS_SOCKET:
		s.note(thread, call)
	case unix.SYS_CONNECT, unix.SYS_ACCEPT, unix.SYS_ACCEPT4:
		replaced = s.addFilter(thread, call)
		// The thread then makes its own call again.
		const instruction = 2
		own.Rip, own.Rax = own.Rip-instruction, own.Orig_rax
	default:
		instead, broken := waiting[call.number()]
		replaced = broken && call.Rdx != 0 && blocks(thread, int32(call.Rdi)) && makeWait(thread, call, instead)
	}
	if replaced {
		s.replaced[thread] = own
	}
	return replaced
}

func (s sockets) note(thread int, call *registers) {
	family, kind := int32(call.Rdi), int32(call.Rsi)&^unix.SOCK_CLOEXEC
	if (family == unix.AF_INET || family == unix.AF_INET6) && kind == unix.SOCK_STREAM {
		if process := processOf(thread); !s.filtered[process] {
			s.filtered[process] = false
		}
	}
}

func (s sockets) addFilter(thread int, call *registers) bool {
	if len(s.filtered) == 0 || !blocks(thread, int32(call.Rdi)) {
		return false
	}
	process := processOf(thread)
	if filtered, noted := s.filtered[process]; filtered || !noted {
		return false
	}
	s.filtered[process] = true
	var watches []seccomp.Watch
	for number := range waiting {
		watches = append(watches, seccomp.Watch{Call: number})
	}
	code := seccomp.Tracing(watches)
	at := call.scratch()
	content, _ := binary.Append(words(uint64(len(code)), at+unix.SizeofSockFprog), binary.NativeEndian, code) // its size is fixed
	if _, err := unix.PtracePokeData(thread, uintptr(at), content); err != nil {
		return false
	}
	call.Orig_rax, call.Rdi, call.Rsi, call.Rdx = unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, at
	return true
}

func makeWait(thread int, call *registers, instead uint32) bool {
	if instead == unix.SYS_RECVMSG || instead == unix.SYS_SENDMSG {
		// A msghdr that has only the vector.
		if _, err := unix.PtracePokeData(thread, uintptr(call.scratch()), words(0, 0, call.Rsi, call.Rdx, 0, 0, 0)); err != nil {
			return false
		}
		call.Rsi, call.Rdx = call.scratch(), 0
	}
	call.Orig_rax, call.R10, call.R8, call.R9 = uint64(instead), 0, 0, 0
	return true
}

// restore attends to a thread as it enters a call that mend gave it, and as it leaves that.
func (s sockets) restore(thread int) error {
	var call registers
	if err := unix.PtraceGetRegs(thread, &call.PtraceRegs); err != nil {
		return err
	}
	own, replaced := s.replaced[thread]
	switch entering := unix.Errno(-call.Rax) == unix.ENOSYS; {
	case !replaced:
		return unix.PtraceCont(thread, 0)
	case entering:
		return resumeBeforeCall(thread, unix.PtraceSyscall)
	case call.number() != unix.SYS_SECCOMP:
		own.Rax = call.Rax
	}
	delete(s.replaced, thread)
	if err := unix.PtraceSetRegs(thread, &own.PtraceRegs); err != nil {
		return err
	}
	return resumeAfterCall(thread)
}

// forget follows a thread's end, since its id may be used again.
func (s sockets) forget(thread int) {
	delete(s.filtered, thread)
	delete(s.replaced, thread)
}

// blocks reports whether a descriptor is a socket on which calls should wait.
func blocks(thread int, fd int32) bool {
	if target, _ := os.Readlink(fmt.Sprint("/proc/", thread, "/fd/", fd)); !strings.HasPrefix(target, "socket:") {
		return false
	}
	flags, known := field(fmt.Sprint("/proc/", thread, "/fdinfo/", fd), "flags:", 8)
	return known && flags&unix.O_NONBLOCK == 0
}

func processOf(thread int) int {
	process, _ := field(fmt.Sprint("/proc/", thread, "/status"), "Tgid:", 10) // a thread that is gone makes no call
	return process
}

// field returns the number on the named line of a file in /proc.
func field(file, name string, base int) (int, bool) {
	content, _ := os.ReadFile(file) // the thread may have been killed
	for line := range strings.Lines(string(content)) {
		if value, found := strings.CutPrefix(line, name); found {
			number, err := strconv.ParseInt(strings.TrimSpace(value), base, 64)
			return int(number), err == nil
		}
	}
	return 0, false
}

// scratch is the address of 256 unused bytes on a thread's stack.
func (r *registers) scratch() uint64 {
	const redZone, size = 128, 256
	return (r.Rsp - redZone - size) &^ 15
}

func words(values ...uint64) (content []byte) {
	for _, value := range values {
		content = binary.NativeEndian.AppendUint64(content, value)
	}
	return content
}
