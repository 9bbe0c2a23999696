//go:build linux && (amd64 || arm64)

package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/local/cgroup"
	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/sandbox/trust"
)

// cell is a jail and its cgroups: the part of a box that needs nothing of a job. The namespaces, mounts and files
// all end with the jail's first process, which is the agent or stands in its place.
type cell struct {
	machine *Machine
	// id is its name in the journal.
	id      string
	group   *cgroup.Group
	agent   *exec.Cmd
	channel *os.File
	// egress is nil without a gateway.
	egress *egress
	// dead is closed once the agent is reaped, which the kernel allows only after every other process
	// of the jail has gone. lastWords may be read from then on.
	dead      chan struct{}
	lastWords lastWords
}

// plan is all that a cell is made from.
type plan struct {
	jail.Frame
	// These are those of a Launch.
	name         string
	capabilities []uintptr
	roots        func() trust.Roots
}

func (m *Machine) newCell(id string) *cell {
	return &cell{machine: m, id: id, group: m.cgroups.Plan(id)}
}

// raise leaves the first process at work on its frame, after which that waits for its terms.
func (c *cell) raise(p plan) error {
	if err := c.machine.journal.record(c.id, entry{Cgroups: c.group.Folders}); err != nil {
		return err
	}
	if err := c.group.Create(c.machine.identity.uid); err != nil {
		return fmt.Errorf("make its cgroups: %w", err)
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	_ = unix.SetNonblock(pair[0], true) // it fails only for a descriptor that is not open
	c.channel = os.NewFile(uintptr(pair[0]), "channel")
	if err := c.startAgent(&p, os.NewFile(uintptr(pair[1]), "channel")); err != nil {
		return fmt.Errorf("start its agent: %w", err)
	}
	// The agent has no id to record until it runs. So far it has no child, and ends with the channel.
	agent, err := identify(c.agent.Process.Pid)
	c.dead = make(chan struct{})
	go func() {
		defer close(c.dead)
		_ = c.agent.Wait() // it is killed in the ordinary course
	}()
	if err != nil {
		return err
	}
	if err := jail.Tell(c.channel, p.Frame); err != nil {
		return c.unheard(err)
	}
	return c.machine.journal.record(c.id, entry{Agent: &agent})
}

// startAgent completes the frame, and closes the agent's end of the channel.
func (c *cell) startAgent(p *plan, channel *os.File) error {
	defer channel.Close()
	home, cgroups, err := c.group.Open()
	if err != nil {
		return err
	}
	defer closeAll(cgroups)
	p.Cgroups, p.Unified = len(cgroups), c.group.Unified
	attr := c.machine.identity.namespaces()
	attr.Cloneflags |= unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	attr.AmbientCaps = slices.Concat(jail.Capabilities, p.capabilities)
	attr.Setsid = true // out of reach of the executor's terminal
	if home != nil {
		defer home.Close()
		attr.UseCgroupFD, attr.CgroupFD = true, int(home.Fd())
	}
	forGateway := make([]*os.File, jail.GatewayFiles)
	if p.Gateway {
		if c.egress, forGateway, err = newEgress(p.roots()); err != nil {
			return err
		}
		defer closeAll(forGateway)
	}
	c.agent = &exec.Cmd{
		Path: running, Args: []string{p.name}, Env: []string{"GOMAXPROCS=2", "GOTRACEBACK=none"},
		ExtraFiles: slices.Concat([]*os.File{channel}, forGateway, cgroups),
		Stderr:     &c.lastWords, SysProcAttr: attr,
	}
	return c.machine.identity.start(c.agent)
}

// unheard explains a failure to tell the first process something.
func (c *cell) unheard(err error) error { return c.explain(fmt.Errorf("%w: %w", guest.ErrLost, err)) }

// explain adds how the agent ended to an error that came of losing it.
func (c *cell) explain(err error) error {
	if !errors.Is(err, guest.ErrLost) {
		return err
	}
	_ = c.agent.Process.Kill() // it may be dead already
	select {
	case <-c.dead:
		return fmt.Errorf("%w (%s)", err, cmp.Or(c.lastWords.String(), c.agent.ProcessState.String()))
	case <-time.After(5 * time.Second):
		return err
	}
}

func (c *cell) ended() bool {
	select {
	case <-c.dead:
		return true
	default:
		return false
	}
}

// destroy removes as much as raise made. It calls emptied when no process is left.
func (c *cell) destroy(ctx context.Context, emptied func()) error {
	// Whatever cannot be removed now is left to Sweep.
	defer c.machine.letGo(c.id)
	if c.egress != nil {
		defer c.egress.close()
	}
	if c.channel != nil {
		defer c.channel.Close()
	}
	if c.dead != nil {
		_ = c.agent.Process.Kill() // it may be dead already
		select {
		case <-c.dead:
		case <-ctx.Done():
			return fmt.Errorf("wait for the sandbox's processes to end: %w", ctx.Err())
		}
	}
	emptied()
	if err := cgroup.Remove(ctx, c.group.Folders); err != nil {
		return err
	}
	return c.machine.journal.forget(c.id)
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}
