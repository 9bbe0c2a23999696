//go:build linux && (amd64 || arm64)

package gvisor

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/gvisor/warden"
	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/local/rootfs"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Paths in the jail's outer root.
const (
	runscPath = "/bin/runsc"
	// kernelRoot is the root that gVisor's kernel starts with. It has the warden, and a place for the guest's root.
	kernelRoot = "/kernel"
	wardenPath = "/triplane-warden"
	// bundle holds what runsc reads and writes for one command.
	bundle  = "/tmp/bundle"
	logPath = bundle + "/log"
)

// runscArgs name no platform. The default is the best that the release has without KVM, whose device the jail lacks.
func runscArgs(open bool) []string {
	// Writes go straight to the box's disk. Only in an open box does anything else write there while a command runs.
	access := "exclusive"
	if open {
		access = "shared"
	}
	return []string{
		"runsc", "--root=" + bundle, "--log=" + logPath,
		"--network=host",   // the jail's, which leads only to the gateway
		"--ignore-cgroups", // it starts in the box's
		"--overlay2=none", "--file-access-mounts=" + access,
		"run", "--bundle=" + bundle, "command",
	}
}

// deputy runs each command under a runsc of its own. It lives in the agent.
type deputy struct {
	jail.Guest
	// line leads to the warden of the command that is running.
	line *os.File
	// kernel is nil until a command is started in an open box.
	kernel *kernel
}

// Start does not wait for the kernel to boot, so that a command can be killed at any moment.
func (d *deputy) Start(c jail.Command) (int, error) {
	pid, line, err := d.startRunsc(c, false)
	if err != nil {
		return 0, err
	}
	d.line = line
	order := warden.Order{
		Program: c.Program, Argv: c.Argv, Env: c.Env, Dir: c.Dir,
		Processes: d.Resources.Processes, Listed: len(d.Commands) > 0, Allowed: c.Allowed,
	}
	go func() { _ = order.Send(line) }() // a warden that misses it leaves no report
	return pid, nil
}

// startRunsc also returns the line to the warden. open is set for a kernel that takes many commands.
func (d *deputy) startRunsc(c jail.Command, open bool) (int, *os.File, error) {
	if err := d.writeBundle(open); err != nil {
		return 0, nil, fmt.Errorf("describe the sandbox to runsc: %w", err)
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, nil, err
	}
	defer unix.Close(pair[1])
	_ = unix.SetNonblock(pair[0], true) // so that closing it ends a read
	line := os.NewFile(uintptr(pair[0]), "warden")
	// runsc is root only in a user namespace of its own, from which it cannot change the jail's network or mounts.
	ids := []syscall.SysProcIDMap{{ContainerID: 0, HostID: rootfs.User, Size: 1}}
	c.Sys.Setsid, c.Sys.Cloneflags, c.Sys.UidMappings, c.Sys.GidMappings = true, unix.CLONE_NEWUSER, ids, ids
	pid, err := syscall.ForkExec(runscPath, runscArgs(open), &syscall.ProcAttr{Dir: "/", Files: []uintptr{uintptr(pair[1]), c.Files[1], c.Files[2]}, Sys: c.Sys})
	if err != nil {
		line.Close()
		return 0, nil, fmt.Errorf("run runsc, which must be linked statically and open to all users: %w", err)
	}
	return pid, line, nil
}

func (d *deputy) writeBundle(open bool) error {
	config, err := json.Marshal(describe(d.Views, open))
	if err != nil {
		return err
	}
	// A runsc that was killed has left its state.
	return errors.Join(os.RemoveAll(bundle), os.Mkdir(bundle, 0o700), os.WriteFile(bundle+"/config.json", config, 0o600))
}

func (d *deputy) Finish(result *sandbox.Result) error {
	defer d.line.Close()
	report := warden.LastReport(d.line)
	result.OutOfProcesses = report.OutOfProcesses
	switch {
	case report.Refusal != 0:
		return report.Refusal
	case report.Ended:
		result.ExitCode, result.Killed = int(report.ExitCode), false
	case !result.Killed:
		return fmt.Errorf("%w: %s", guest.ErrKernelLost, cmp.Or(report.Failure, lastLogged(), fmt.Sprint("runsc ended with code ", result.ExitCode)))
	}
	return nil
}

// lastLogged returns the last error that runsc noted, if any.
func lastLogged() string {
	log, _ := os.ReadFile(logPath)
	var last struct{ Msg string }
	for line := range bytes.Lines(log) {
		_ = json.Unmarshal(line, &last) // other lines are not errors
	}
	return last.Msg
}
