package guest

import (
	"reflect"
	"unsafe"

	"golang.org/x/sys/unix"
)

// sigaction is the kernel's structure on amd64 and arm64.
type sigaction struct{ handler, flags, restorer, mask uint64 }

// ignoreSignals keeps commands, which may have the agent's user id, from ending it with a signal.
//
// The kernel shields process 1 from SIGKILL and SIGSTOP, but not from the handlers of Go's runtime,
// nor always from a default action. Package signal will not do: what it ignores stays ignored in
// children, and what it catches is still fatal if it is sent to look like a fault.
func ignoreSignals() error {
	var drop sigaction
	if err := swapAction(unix.SIGURG, nil, &drop); err != nil {
		return err
	}
	drop.handler = uint64(reflect.ValueOf(doNothing).Pointer())
	for sig := unix.Signal(1); sig <= 64; sig++ {
		action := &drop
		switch sig {
		case unix.SIGKILL, unix.SIGSTOP, unix.SIGURG: // the runtime preempts with the last
			continue
		case unix.SIGILL, unix.SIGTRAP, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV:
			// A real fault would recur for ever under a handler, and is fatal if ignored. The runtime
			// believes that it handles these, and so resets them in each child.
			action = &sigaction{handler: 1}
		}
		if err := swapAction(sig, action, nil); err != nil {
			return err
		}
	}
	return nil
}

// doNothing is a signal handler. It must compile to a bare return.
//
//go:nosplit
//go:norace
func doNothing() {}

func swapAction(sig unix.Signal, next, last *sigaction) error {
	const maskSize = 8
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig),
		uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(last)), maskSize, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
