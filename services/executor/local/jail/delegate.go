//go:build linux && (amd64 || arm64)

package jail

import (
	"context"
	"errors"
	"io"
	"syscall"

	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/local/programs"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Launcher lets a deputy keep a kernel for the commands of an open box.
type Launcher struct {
	office *office
	adopt  guest.Adopt
}

func (o *office) delegate(ctx context.Context, adopt guest.Adopt, program guest.Program, stdout, stderr io.Writer) (sandbox.Process, error) {
	if len(o.Guest.Commands) > 0 {
		program.Allowed = programs.Find(o.Guest.Commands, o.Guest.Env["PATH"], program.Command.Shell)
	}
	return o.deputy.Spawn(ctx, Launcher{office: o, adopt: adopt}, program, stdout, stderr)
}

// Start calls start as it would [Deputy.Start], with no program, and has the agent wait for the child.
func (l Launcher) Start(start func(Command) (pid int, err error)) (guest.Child, error) {
	child, err := l.adopt(func() (pid int, err error) {
		err = l.office.thread.do(func() (err error) {
			pid, err = start(Command{ProcAttr: l.office.cgroup().enter(&syscall.ProcAttr{})})
			return err
		})
		return pid, err
	})
	if err != nil {
		return nil, errors.New(err.Error()) // its errno would pass for the command's own fault
	}
	return child, nil
}

// Outside calls work in the Outer root.
func (l Launcher) Outside(work func()) {
	_ = l.office.thread.do(func() error { // the thread was ready before the box was
		work()
		return nil
	})
}
