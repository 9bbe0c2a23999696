package guest

import (
	"os"
	"os/signal"
	"unsafe"

	"golang.org/x/sys/unix"
)

// sigaction is the kernel's structure on amd64 and arm64.
type sigaction struct{ handler, flags, restorer, mask uint64 }

// ignoreSignals keeps commands, which may have the agent's user id, from ending it with a signal.
//
// The kernel shields process 1 from SIGKILL and SIGSTOP, but not from the handlers of Go's runtime.
// Package signal will not do: what it ignores stays ignored in children, and what it catches is still
// fatal if it is sent to look like a fault. Set behind the runtime's back, an ignored signal returns
// to its default in each child.
func ignoreSignals() error {
	// The runtime takes these two only if they were not ignored when it started.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT)
	ignore := sigaction{handler: 1}
	for _, sig := range []unix.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGILL, unix.SIGTRAP, unix.SIGABRT,
		unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGTERM, unix.SIGSTKFLT, unix.SIGSYS,
	} {
		if err := swapAction(sig, &ignore, nil); err != nil {
			return err
		}
	}
	// The runtime leaves two signals to the C library. Their default ends even process 1 if they come
	// while a thread has them blocked, so they get the runtime's handler, which drops them.
	var drop sigaction
	if err := swapAction(unix.SIGURG, nil, &drop); err != nil {
		return err
	}
	for _, sig := range []unix.Signal{32, 34} {
		if err := swapAction(sig, &drop, nil); err != nil {
			return err
		}
	}
	return nil
}

func swapAction(sig unix.Signal, next, last *sigaction) error {
	const maskSize = 8
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig),
		uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(last)), maskSize, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
