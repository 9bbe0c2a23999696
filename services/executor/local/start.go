//go:build linux && (amd64 || arm64)

package local

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// raise does the part of a box's start that needs nothing of a job. It leaves the first process at work on its
// frame, after which that waits for its terms.
func (b *box) raise(frame jail.Frame) error {
	if err := b.machine.journal.record(b.id, entry{Cgroups: b.group.Folders}); err != nil {
		return err
	}
	if err := b.group.Create(b.machine.identity.uid); err != nil {
		return fmt.Errorf("make its cgroups: %w", err)
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	_ = unix.SetNonblock(pair[0], true) // it fails only for a descriptor that is not open
	b.channel = os.NewFile(uintptr(pair[0]), "channel")
	if err := b.startAgent(&frame, os.NewFile(uintptr(pair[1]), "channel")); err != nil {
		return fmt.Errorf("start its agent: %w", err)
	}
	// The agent has no id to record until it runs. So far it has no child, and ends with the channel.
	agent, err := identify(b.agent.Process.Pid)
	b.dead = make(chan struct{})
	go func() {
		defer close(b.dead)
		_ = b.agent.Wait() // it is killed in the ordinary course
	}()
	if err != nil {
		return err
	}
	if err := jail.Tell(b.channel, frame); err != nil {
		return b.unheard(err)
	}
	return b.machine.journal.record(b.id, entry{Agent: &agent})
}

// startAgent completes the frame, and closes the agent's end of the channel.
func (b *box) startAgent(frame *jail.Frame, channel *os.File) error {
	defer channel.Close()
	home, cgroups, err := b.group.Open()
	if err != nil {
		return err
	}
	defer closeAll(cgroups)
	frame.Cgroups, frame.Unified = len(cgroups), b.group.Unified
	attr := b.machine.identity.namespaces()
	attr.Cloneflags |= unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	attr.AmbientCaps = slices.Concat(jail.Capabilities, b.launch.Capabilities)
	attr.Setsid = true // out of reach of the executor's terminal
	if home != nil {
		defer home.Close()
		attr.UseCgroupFD, attr.CgroupFD = true, int(home.Fd())
	}
	forGateway := make([]*os.File, jail.GatewayFiles)
	if frame.Gateway {
		if b.egress, forGateway, err = newEgress(b.root.roots()); err != nil {
			return err
		}
		defer closeAll(forGateway)
	}
	b.agent = &exec.Cmd{
		Path: running, Args: []string{b.launch.Name}, Env: []string{"GOMAXPROCS=2", "GOTRACEBACK=none"},
		ExtraFiles: slices.Concat([]*os.File{channel}, forGateway, cgroups),
		Stderr:     &b.lastWords, SysProcAttr: attr,
	}
	return b.machine.identity.start(b.agent)
}

// admit gives a raised box to one job, and returns when it is ready for a command.
func (b *box) admit(ctx context.Context, spec sandbox.Spec, terms jail.Terms) (err error) {
	if err := b.group.Limit(b.launch.Limits); err != nil {
		return fmt.Errorf("set its limits: %w", err)
	}
	if b.egress != nil {
		if terms.Trust, err = b.egress.roots.Tails(spec.Gateway.CA()); err != nil {
			return err
		}
	}
	if err := jail.Tell(b.channel, terms, b.launch.Files...); err != nil {
		return b.unheard(err)
	}
	if spec.Open {
		b.client, b.remote = guest.NewOpenClient(b.channel, spec.HeldUntil, writableSize(spec))
	} else {
		b.client = guest.NewClient(b.channel, spec.HeldUntil, writableSize(spec))
	}
	if err := b.client.Prepare(ctx, spec.Layers); err != nil || b.egress == nil {
		return b.explain(err)
	}
	return b.egress.start(spec.Gateway)
}

// unheard explains a failure to tell the first process something.
func (b *box) unheard(err error) error { return b.explain(fmt.Errorf("%w: %w", guest.ErrLost, err)) }

// writableSize is the most that a box's commands can have written.
func writableSize(spec sandbox.Spec) int64 {
	const largest = 1 << 50 // short of an overflow
	size := min(int64(spec.Resources.Disk), largest)
	for _, m := range spec.Mounts {
		if m.Writable {
			size += min(m.Size, largest)
		}
	}
	return size
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}
