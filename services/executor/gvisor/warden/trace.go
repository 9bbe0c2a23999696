//go:build linux && (amd64 || arm64)

package warden

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/seccomp"
)

// watched lists the calls at which a command stops for the warden.
func watched(listed bool) (calls []seccomp.Watch) {
	for _, number := range forks {
		calls = append(calls, seccomp.Watch{Call: number})
	}
	if listed {
		calls = append(calls, seccomp.Watch{Call: unix.SYS_EXECVE}, seccomp.Watch{Call: unix.SYS_EXECVEAT})
	}
	if stats := brokenStats(); len(stats) > 0 {
		return slices.Concat(calls, stats, brokenSockets())
	}
	return calls
}

func seize(pid int) error {
	// Each stop comes with a SIGCHLD, for which Go's handler would cost as much again. Zeros are the default action.
	const maskSize = 8
	if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), uintptr(unsafe.Pointer(&[4]uint64{})), 0, maskSize, 0, 0); errno != 0 {
		return fmt.Errorf("ignore SIGCHLD: %w", errno)
	}
	const options = unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK |
		unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACESYSGOOD
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(pid), 0, options, 0, 0); errno != 0 {
		return fmt.Errorf("trace the command: %w", errno)
	}
	return nil
}

// trace attends to every thread that stops, and returns the command's exit code as a shell has it.
func (w *warden) trace(command int) (uint8, error) {
	const exitSignal = 128
	for {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-1, &status, unix.WALL, nil)
		w.census.heardFrom(thread)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, fmt.Errorf("wait for the command: %w", err)
		case status.Stopped():
			// A thread may be killed while it is stopped.
			if err := w.attend(thread, status); err != nil && !errors.Is(err, unix.ESRCH) {
				return 0, fmt.Errorf("trace a thread: %w", err)
			}
		case thread != command:
			w.sockets.forget(thread)
		case status.Signaled():
			return exitSignal + uint8(status.Signal()), nil
		default:
			return uint8(status.ExitStatus()), nil
		}
	}
}

func (w *warden) attend(thread int, status unix.WaitStatus) error {
	const atCall = unix.SIGTRAP | 0x80
	switch event, signal := int(status>>16), status.StopSignal(); {
	case event == unix.PTRACE_EVENT_SECCOMP:
		return w.beforeCall(thread)
	case signal == atCall:
		return w.sockets.restore(thread)
	case event == unix.PTRACE_EVENT_EXEC && w.list != nil && !w.list.allowsRunning(thread):
		return unix.Kill(thread, unix.SIGKILL)
	case event == unix.PTRACE_EVENT_STOP && signal != unix.SIGTRAP:
		// Job control has stopped it, and it stays so until it is continued.
		if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_LISTEN, uintptr(thread), 0, 0, 0, 0); errno != 0 {
			return errno
		}
		return nil
	case event == unix.PTRACE_EVENT_STOP:
		return unix.PtraceCont(thread, 0)
	case event == 0:
		return unix.PtraceCont(thread, int(signal))
	}
	return resumeAfterCall(thread)
}

func (w *warden) beforeCall(thread int) error {
	var call registers
	if err := unix.PtraceGetRegs(thread, &call.PtraceRegs); err != nil {
		return err
	}
	resume := unix.PtraceCont
	switch forking := slices.Contains(forks, call.number()); {
	case forking && w.census.admits(thread):
		return resume(thread, 0) // it stops again when it has forked
	case forking:
		if !w.report.OutOfProcesses {
			w.report.OutOfProcesses = true
			w.tell()
		}
		return call.refuse(thread, unix.EAGAIN)
	case w.list != nil && w.list.forbids(thread, &call):
		return call.refuse(thread, unix.EACCES)
	case w.sockets.mend(thread, &call):
		resume = unix.PtraceSyscall
	default:
		mendStat(&call)
	}
	if err := unix.PtraceSetRegs(thread, &call.PtraceRegs); err != nil {
		return err
	}
	return resumeBeforeCall(thread, resume)
}

// registers describe the system call at which a thread has stopped.
type registers struct{ unix.PtraceRegs }

func (r *registers) number() uint32 { return uint32(*r.selector()) }

// refuse answers the call in the kernel's place.
func (r *registers) refuse(thread int, errno unix.Errno) error {
	*r.selector(), *r.result() = ^uint64(0), -uint64(errno)
	if err := unix.PtraceSetRegs(thread, &r.PtraceRegs); err != nil {
		return err
	}
	return resumeAfterCall(thread)
}
