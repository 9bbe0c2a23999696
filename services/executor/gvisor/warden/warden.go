//go:build linux && (amd64 || arm64)

// Package warden is process 1 in gVisor's kernel. It starts one command with no privilege, traces all that
// the command starts, and ends with it. In an open box it starts any number, and ends when the agent hangs up.
//
// Tracing supplies what that kernel lacks: a limit on processes that tells when it is reached, a check on each
// program that starts, and in old releases a flag of stat without which ls fails, and sockets that wait.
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

// Capabilities are those that the warden needs. It starts as root.
var Capabilities = []string{
	"CAP_SYS_ADMIN", "CAP_SYS_CHROOT", "CAP_SYS_PTRACE", "CAP_SETUID", "CAP_SETGID", "CAP_SETFCAP", "CAP_KILL", "CAP_DAC_OVERRIDE",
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
	// Open stands in for a command: the warden is to take any number, under Processes and Listed.
	Open bool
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

// mostReported bounds all that is read of a warden's reports.
const mostReported = 4 << 10

// LastReport reads what a warden that has gone left behind. A guest that took over its kernel may have written it.
func LastReport(r io.Reader) (last Report) {
	for reports := json.NewDecoder(io.LimitReader(r, mostReported)); ; {
		var next Report
		if reports.Decode(&next) != nil {
			return last
		}
		last = next
	}
}

// Ready waits for the one Report of a warden that was told to be Open.
func Ready(r io.Reader) (failure string, err error) {
	var report Report
	err = json.NewDecoder(io.LimitReader(r, mostReported)).Decode(&report)
	return report.Failure, err
}

// Main is the warden's main function.
func Main() {
	runtime.LockOSThread() // a tracer is a thread
	w := warden{sockets: newSockets(), reports: json.NewEncoder(os.Stdin)}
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
	sockets sockets
	report  Report
	reports *json.Encoder
}

func (w *warden) tell() { _ = w.reports.Encode(w.report) } // an agent that has gone took the box with it

func (w *warden) serve() error {
	var order Order
	if err := msgpack.NewDecoder(os.Stdin).Decode(&order); err != nil {
		return fmt.Errorf("read the command: %w", err)
	}
	if err := errors.Join(showDevices(), leaveRoot()); err != nil {
		return err
	}
	if order.Open {
		return w.host(order)
	}
	command, err := fork(order, nil, false)
	if errors.Is(err, errNUL) {
		w.report = Report{Ended: true, Refusal: unix.EINVAL}
		return nil
	} else if err != nil {
		return err
	}
	// No user namespace can be made from within a changed root, so this follows the fork.
	if err := enterRoot(); err != nil {
		return err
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

// leaveRoot puts the warden out of the command's reach, and keeps the capabilities of this thread. The guest's
// files are root's to this kernel, so that is who a command is, under another id and with no capability.
func leaveRoot() error {
	const user = 1
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	err := errors.Join(
		unix.Capget(&header, &sets[0]), unix.Prctl(unix.PR_SET_KEEPCAPS, 1, 0, 0, 0),
		syscall.Setresuid(user, user, user), unix.Capset(&header, &sets[0]))
	if err != nil {
		return fmt.Errorf("leave root: %w", err)
	}
	return nil
}
