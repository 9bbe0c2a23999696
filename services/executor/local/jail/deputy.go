//go:build linux && (amd64 || arm64)

package jail

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/local/programs"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Deputy runs each command under a kernel of its own, for an agent that stays in the jail. Its methods are called
// in the Outer root, where GuestRoot has the views, and only empty places for the devices and /proc.
type Deputy interface {
	// Start starts a child that stands for the command. The attributes lead it into the box's cgroup.
	Start(Command) (pid int, err error)
	// Finish is that of [guest.Machine].
	Finish(*sandbox.Result) error
	// Spawn starts a command of an open box. Its calls come one at a time, and in the guest's root.
	Spawn(ctx context.Context, launch Launcher, program guest.Program, stdout, stderr io.Writer) (sandbox.Process, error)
}

// Command is a program in the guest's root.
type Command struct {
	Program string
	Argv    []string
	*syscall.ProcAttr
	// Allowed is what the box's list of commands stands for, if it has one.
	Allowed []string
}

// ServeThrough is Serve, with a deputy to run the commands.
func (j *Jail) ServeThrough(deputy Deputy) error {
	// No command shares a kernel with the agent, and a deputy could not map ids for the child of a closed process.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0); err != nil {
		return err
	}
	o := &office{Jail: j, deputy: deputy}
	agent := Agent{Guest: j.Guest, Root: staging + GuestRoot, Disk: staging + "/disk", InUserNamespace: true, Ready: func() error { return nil }}
	return agent.serve(j.Channel(), o.furnish, guest.Machine{Start: o.start, Finish: o.finish, Delegate: o.delegate})
}

// office is the thread on which a deputy works.
type office struct {
	*Jail
	deputy  Deputy
	thread  *thread
	command Command
}

func (o *office) furnish() error {
	o.thread = newThread(o.moveOut)
	if err := o.thread.ready(); err != nil {
		return err
	}
	return attachDevices() // for the agent alone
}

// moveOut takes the calling thread alone to the Outer root, and the guest's root with it as that is now.
func (o *office) moveOut() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("copy the mounts: %w", err)
	}
	var root mounts
	if err := root.add(".", GuestRoot, 0); err != nil {
		return err
	}
	if err := o.Enter(); err != nil {
		return err
	}
	return errors.Join(root.attach(), os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0), o.cgroup().join())
}

func (o *office) start(program string, argv []string, shell bool, attr *syscall.ProcAttr) (pid int, err error) {
	o.command = Command{Program: program, Argv: argv, ProcAttr: o.cgroup().enter(attr)}
	if len(o.Guest.Commands) > 0 {
		o.command.Allowed = programs.Find(o.Guest.Commands, o.Guest.Env["PATH"], shell)
	}
	err = o.thread.do(func() (err error) {
		pid, err = o.deputy.Start(o.command)
		return err
	})
	if err != nil {
		return 0, errors.New(err.Error()) // its errno would pass for the command's own fault
	}
	return pid, nil
}

func (o *office) finish(result *sandbox.Result) error {
	err := o.thread.do(func() error { return o.deputy.Finish(result) })
	if len(o.Guest.Commands) > 0 {
		return programs.Explain(err, o.command.Program)
	}
	return err
}
