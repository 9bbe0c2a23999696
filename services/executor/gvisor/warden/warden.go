//go:build linux && (amd64 || arm64)

// Package warden is process 1 in gVisor's kernel. It starts one command with no privilege, traces all that
// the command starts, and ends with it.
//
// Tracing supplies what that kernel lacks: a limit on processes that tells when it is reached, a check on each
// program that starts, and in old releases a flag of stat without which ls fails.
package warden

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"

	"github.com/vmihailenco/msgpack/v5"
	"golang.org/x/sys/unix"
)

// Root is where the warden finds the guest's root.
const Root = "/guest"

// User is the warden's id. A command is the kernel's user 0, which owns the guest's files, in a user namespace
// where it has another id and no capability. As a different user, the warden is out of its reach.
const User = 1

// Capabilities are those that the warden needs.
var Capabilities = []string{
	"CAP_SYS_ADMIN", "CAP_SYS_CHROOT", "CAP_SYS_PTRACE", "CAP_SETUID", "CAP_SETGID", "CAP_KILL", "CAP_CHOWN", "CAP_DAC_OVERRIDE",
}

// Order is the command to run. It comes on the warden's standard input, a socket on which Reports go back.
type Order struct {
	Program   string
	Argv, Env []string
	Dir       string
	// Processes limits processes and threads, unless it is zero.
	Processes int
	// Allowed are the files, and the folders of files, that may be executed if Listed is set.
	Listed  bool
	Allowed []string
}

// Send writes the order, whose strings may hold any bytes.
func (o Order) Send(w io.Writer) error { return msgpack.NewEncoder(w).Encode(o) }

// Report is what the warden knows so far. It sends one whenever that changes, since it may be killed.
type Report struct {
	OutOfProcesses bool
	// Ended is set once the command has an ExitCode, or a Refusal for why it could not start.
	Ended    bool
	ExitCode uint8
	Refusal  syscall.Errno
	// Failure is a fault of the warden or of its kernel.
	Failure string
}

// LastReport reads what a warden that has gone left behind. A guest that took over its kernel may have written it.
func LastReport(r io.Reader) (last Report) {
	const longest = 4 << 10
	for reports := json.NewDecoder(io.LimitReader(r, longest)); ; {
		var next Report
		if reports.Decode(&next) != nil {
			return last
		}
		last = next
	}
}

// Main is the warden's main function.
func Main() {
	runtime.LockOSThread() // a tracer is a thread
	w := warden{reports: json.NewEncoder(os.Stdin)}
	if err := w.serve(); err != nil {
		w.report = Report{Failure: fmt.Sprintf("%.1000s", err)}
	}
	w.tell()
	syscall.Exit(0)
}

type warden struct {
	// list is nil if any program may start.
	list    *list
	census  census
	report  Report
	reports *json.Encoder
}

func (w *warden) tell() { _ = w.reports.Encode(w.report) } // an agent that has gone took the box with it

func (w *warden) serve() error {
	var order Order
	if err := msgpack.NewDecoder(os.Stdin).Decode(&order); err != nil {
		return fmt.Errorf("read the command: %w", err)
	}
	if err := showDevices(); err != nil {
		return err
	}
	// The kernel has made them the warden's, and the command must be able to open /dev/stdout.
	if err := errors.Join(unix.Fchown(unix.Stdout, 0, 0), unix.Fchown(unix.Stderr, 0, 0)); err != nil {
		return fmt.Errorf("share the output: %w", err)
	}
	command, err := fork(order)
	if errors.Is(err, errNUL) {
		w.report = Report{Ended: true, Refusal: unix.EINVAL}
		return nil
	} else if err != nil {
		return err
	}
	// No user namespace can be made from within a changed root, so this follows the fork.
	if err := errors.Join(unix.Chroot(Root), unix.Chdir("/")); err != nil {
		return fmt.Errorf("enter the guest's root: %w", err)
	}
	w.census = census{limit: order.Processes, forking: map[int]bool{}}
	if order.Listed {
		w.list = newList(order.Allowed)
	}
	if err := errors.Join(seize(command.pid), command.release()); err != nil {
		return err
	}
	if w.report.ExitCode, err = w.trace(command.pid); err != nil {
		return err
	}
	w.report.Ended = true
	w.report.Refusal, err = command.refusal()
	return err
}

// showDevices lays this kernel's own devices over the places that the guest's root has for them.
func showDevices() error {
	places, err := os.ReadDir(Root + "/dev")
	if err != nil {
		return err
	}
	for _, place := range places {
		if device := "/dev/" + place.Name(); place.Type().IsRegular() {
			if err := unix.Mount(device, Root+device, "", unix.MS_BIND, ""); err != nil {
				return fmt.Errorf("mount %s: %w", device, err)
			}
		}
	}
	return nil
}
