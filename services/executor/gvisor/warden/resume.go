//go:build linux && (amd64 || arm64)

package warden

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// gVisor does not wake a thread for a signal that comes while it is stopped, and after a stop in a system call the
// thread does not look for one. It could then sleep for ever with a SIGTERM waiting, so the warden makes it look.

// resumeAfterCall is for a thread whose call is made or refused. It stops once more, where it does look.
func resumeAfterCall(thread int) error {
	if err := unix.PtraceInterrupt(thread); err != nil {
		return err
	}
	return unix.PtraceCont(thread, 0)
}

// resumeBeforeCall cannot interrupt the thread, since a call that waits would start over without end. Unblocking a
// signal that waits wakes it instead. One that comes between that and resume is still missed.
func resumeBeforeCall(thread int, resume func(thread, signal int) error) error {
	own, all := uint64(0), ^uint64(0)
	if signalMask(unix.PTRACE_GETSIGMASK, thread, &own) == nil && signalMask(unix.PTRACE_SETSIGMASK, thread, &all) == nil {
		if err := signalMask(unix.PTRACE_SETSIGMASK, thread, &own); err != nil {
			return err
		}
	}
	return resume(thread, 0)
}

func signalMask(request uintptr, thread int, mask *uint64) error {
	const maskSize = 8
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, request, uintptr(thread), maskSize, uintptr(unsafe.Pointer(mask)), 0, 0); errno != 0 {
		return errno
	}
	return nil
}
