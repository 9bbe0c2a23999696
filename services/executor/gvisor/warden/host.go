//go:build linux && (amd64 || arm64)

package warden

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/guest/mux"
)

// host is the warden of an open box, in whose kernel any number of commands run. Only the tracer's thread has
// capabilities, and only it may use these fields. Others give it errands.
type host struct {
	*warden
	order Order
	// old is set under a release whose terminals ignore Ctrl-D.
	old bool
	// outside is a descriptor of the kernel's own root.
	outside int
	tracer  int
	errands chan func()

	// running maps the process of each command that has not ended to it.
	running map[int]*command
	// owners maps every thread to the command that it descends from.
	owners map[int]*command
	// unclaimed are new threads, held at their first stop until their parents say whose they are.
	unclaimed map[int]unix.WaitStatus
	// nobody owns a thread whose parent was killed before it could say.
	nobody command
}

// host answers a [guest.Remote] on the warden's standard input, after one empty Report.
func (w *warden) host(order Order) (err error) {
	h := &host{
		warden: w, order: order, old: len(brokenStats()) > 0, tracer: unix.Gettid(), errands: make(chan func(), 1),
		running: map[int]*command{}, owners: map[int]*command{}, unclaimed: map[int]unix.WaitStatus{},
	}
	w.census = census{limit: order.Processes, forking: map[int]bool{}}
	if h.outside, err = unix.Open("/", unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	if err := errors.Join(enterRoot(), letInterrupt(wakeUp)); err != nil {
		return err
	}
	w.tell()
	w.reports = json.NewEncoder(io.Discard)
	if err := unix.SetNonblock(unix.Stdin, true); err != nil {
		return err
	}
	desk := &guest.Desk{Spawn: h.spawn}
	session := mux.Listen(os.NewFile(uintptr(unix.Stdin), "agent"), desk.Answer)
	go func() {
		<-session.Done()
		unix.Exit(0)
	}()
	return h.trace()
}

func enterRoot() error {
	if err := errors.Join(unix.Chroot(Root), unix.Chdir("/")); err != nil {
		return fmt.Errorf("enter the guest's root: %w", err)
	}
	return nil
}

// wakeUp is a signal that Go's runtime catches and ignores.
const wakeUp = unix.SIGUSR1

// letInterrupt makes a signal end a wait, which the runtime has the kernel take up again.
func letInterrupt(signal unix.Signal) error {
	const maskSize, flags, restart = 8, 1, 0x10000000
	var action [4]uint64
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), 0, uintptr(unsafe.Pointer(&action)), maskSize, 0, 0)
	if action[flags] &^= restart; errno == 0 {
		_, _, errno = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&action)), 0, maskSize, 0, 0)
	}
	if errno != 0 {
		return fmt.Errorf("set up a signal: %w", errno)
	}
	return nil
}

// do runs an errand on the tracer's thread. The signal is repeated, since one may come just before the wait.
func (h *host) do(errand func()) {
	done := make(chan struct{})
	h.errands <- func() {
		defer close(done)
		errand()
	}
	for {
		if len(h.errands) > 0 {
			_ = unix.Tgkill(1, h.tracer, wakeUp)
		}
		select {
		case <-done:
			return
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// trace returns only on a failure.
func (h *host) trace() error {
	for {
		select {
		case errand := <-h.errands:
			errand()
		default:
		}
		var status unix.WaitStatus
		var usage unix.Rusage
		thread, err := unix.Wait4(-1, &status, unix.WALL, &usage)
		h.census.heardFrom(thread)
		switch {
		case errors.Is(err, unix.ECHILD):
			(<-h.errands)()
			continue
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
		case status.Stopped():
			err = h.stopped(thread, status)
		default:
			h.ended(thread, status, usage)
		}
		for thread := range h.unclaimed {
			if err == nil && len(h.census.forking) == 0 {
				err = h.claim(thread, &h.nobody)
			}
		}
		if err != nil {
			return fmt.Errorf("trace the commands: %w", err)
		}
	}
}

func (h *host) stopped(thread int, status unix.WaitStatus) error {
	owner := h.owners[thread]
	if owner == nil {
		h.unclaimed[thread] = status
		return nil
	}
	switch status >> 16 {
	case unix.PTRACE_EVENT_FORK, unix.PTRACE_EVENT_VFORK, unix.PTRACE_EVENT_CLONE:
		if child, err := unix.PtraceGetEventMsg(thread); err == nil {
			if err := h.claim(int(child), owner); err != nil {
				return err
			}
		}
	case unix.PTRACE_EVENT_EXEC:
		// A thread that starts a program takes the id of its process, and its own ends unreported.
		if former, err := unix.PtraceGetEventMsg(thread); err == nil && int(former) != thread {
			delete(h.owners, int(former))
		}
	case unix.PTRACE_EVENT_SECCOMP:
		owner.notice(thread)
	case unix.PTRACE_EVENT_STOP:
		owner.payEnd(thread)
	}
	h.list = owner.list
	err := h.attend(thread, status)
	if h.report.OutOfProcesses {
		h.report.OutOfProcesses = false
		for _, c := range h.running {
			c.outOfProcesses = true
		}
	}
	if errors.Is(err, unix.ESRCH) {
		return nil // it was killed while it was stopped
	}
	return err
}

func (h *host) claim(thread int, owner *command) error {
	h.owners[thread] = owner
	if owner.doomed {
		owner.killInSession(thread)
	}
	status, held := h.unclaimed[thread]
	if !held {
		return nil
	}
	delete(h.unclaimed, thread)
	return h.stopped(thread, status)
}

func (h *host) ended(thread int, status unix.WaitStatus, usage unix.Rusage) {
	delete(h.owners, thread)
	delete(h.unclaimed, thread)
	h.sockets.forget(thread)
	if c := h.running[thread]; c != nil {
		delete(h.running, thread)
		result := guest.ResultOf(status, usage)
		result.OutOfProcesses = c.outOfProcesses
		c.result <- result
	}
}
