//go:build linux && (amd64 || arm64)

package warden

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/local/programs"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// command is one of an open box's. It implements [guest.Child].
type command struct {
	host *host
	// list is nil if any program may start.
	list         *list
	pid, session int
	// foreground is the process group that has the command's terminal, if there is one.
	foreground int
	// owesEnd is set from a Ctrl-D until a read has been ended for it.
	owesEnd bool
	// doomed is set once it has been killed, for the sake of children that were on their way.
	doomed         bool
	outOfProcesses bool
	result         chan sandbox.Result
}

// spawn implements [guest.Spawn].
func (h *host) spawn(ctx context.Context, program guest.Program, stdout, stderr io.Writer) (sandbox.Process, error) {
	c := &command{host: h, result: make(chan sandbox.Result, 1)}
	var console *guest.Console
	var forked *child
	var err error
	h.do(func() {
		if console, err = newConsole(program); err == nil {
			forked, err = c.start(program, console)
		}
	})
	if err == nil {
		// Until its program has started it has no group, and a signal would run the warden's handler.
		var refusal syscall.Errno
		if refusal, err = forked.refusal(); refusal != 0 {
			err = refusal
		}
		forked.failed.Close()
	}
	if err != nil {
		if console != nil {
			console.Close()
		}
		if h.order.Listed {
			err = programs.Explain(err, program.Path)
		}
		if program.Terminal != nil {
			stderr = stdout
		}
		return guest.Stillborn(func() (sandbox.Result, error) {
			return guest.Refuse(fmt.Errorf("%s: %w", program.Command.Argv[0], err), stderr)
		}), nil
	}
	p := guest.Attend(ctx, console, c, stdout, stderr)
	if program.Terminal != nil {
		p = &terminal{Process: p, command: c, console: console}
	}
	return p, nil
}

// newConsole makes one that belongs to the commands' user, so that they can open it again by name.
func newConsole(program guest.Program) (*guest.Console, error) {
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	own := unix.Geteuid()
	if err := errors.Join(unix.Capget(&header, &sets[0]), actAs(0)); err != nil {
		return nil, fmt.Errorf("act as the guest: %v", err) //nolint:errorlint // It must not pass for the command's fault.
	}
	console, err := guest.NewConsole(program)
	if err := errors.Join(actAs(own), unix.Capset(&header, &sets[0])); err != nil {
		panic(err) // the warden cannot go on as another
	}
	return console, err
}

// actAs changes this thread's effective user. Its real one stays, so no command can signal it meanwhile.
func actAs(user int) error {
	const same = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, same, uintptr(user), same); errno != 0 {
		return errno
	}
	return nil
}

func (c *command) start(program guest.Program, console *guest.Console) (*child, error) {
	h := c.host
	defer h.census.heardFrom(h.tracer)
	if !h.census.admits(h.tracer) {
		return nil, unix.EAGAIN
	}
	// No user namespace can be made from within a changed root.
	if err := errors.Join(unix.Fchdir(h.outside), unix.Chroot(".")); err != nil {
		panic(err)
	}
	order := Order{Program: program.Path, Argv: program.Command.Argv, Env: program.Env, Dir: program.Command.Dir, Listed: h.order.Listed}
	forked, err := fork(order, console.Files, program.Terminal != nil)
	if err := enterRoot(); err != nil {
		panic(err) // no program could be judged from outside
	}
	if errors.Is(err, errNUL) {
		return nil, unix.EINVAL
	} else if forked == nil {
		return nil, err
	}
	if err = errors.Join(err, seize(forked.pid)); err != nil {
		_ = unix.Kill(forked.pid, unix.SIGKILL)
		return nil, fmt.Errorf("set up its process: %v", errors.Join(err, forked.release(), forked.failed.Close())) //nolint:errorlint // As above.
	}
	c.pid, c.session = forked.pid, forked.pid
	if program.Terminal != nil {
		c.foreground = c.pid
	} else {
		c.session, _ = unix.Getsid(0)
	}
	if order.Listed {
		c.list = newList(program.Allowed)
		h.nobody.list = c.list
	}
	h.running[c.pid], h.owners[c.pid] = c, c
	return forked, forked.release()
}

func (c *command) Wait() (sandbox.Result, error) { return <-c.result, nil }

func (c *command) Signal(signal unix.Signal) {
	c.host.do(func() { _ = unix.Kill(-c.pid, signal) }) // it may have just ended
}

func (c *command) Kill() {
	c.host.do(func() {
		c.doomed = true
		for thread, owner := range c.host.owners {
			if owner == c {
				c.killInSession(thread)
			}
		}
	})
}

// killInSession spares a thread that has left. The command itself is never spared.
func (c *command) killInSession(thread int) {
	if session, _ := unix.Getsid(thread); session == c.session || thread == c.pid {
		_ = unix.Kill(thread, unix.SIGKILL)
	}
}
