//go:build linux && (amd64 || arm64)

package local

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/local/cgroup"
	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// box is a jail and its cgroups. The namespaces, mounts and files all end with the jail's first process,
// which is the agent or stands in its place.
type box struct {
	machine *Machine
	root    root
	launch  Launch
	// shares is set if its workspace lies over a base that other boxes use too.
	shares bool
	id     string
	group  *cgroup.Group
	agent  *exec.Cmd
	client *guest.Client
	// calling is held for each of the client's calls.
	calling sync.Mutex
	// remote is nil in a box that is not open.
	remote *guest.Remote
	// egress is nil in a box without a gateway.
	egress *egress
	// dead is closed once the agent is reaped, which the kernel allows only after every other process
	// of the box has gone. lastWords may be read from then on.
	dead      chan struct{}
	lastWords lastWords
	ending    sync.Once
}

func (b *box) start(spec sandbox.Spec, config jail.Config) error {
	defer closeAll(b.launch.Files)
	if err := b.machine.journal.record(b.id, entry{Cgroups: b.group.Folders}); err != nil {
		return err
	}
	if err := b.group.Create(b.launch.Limits, b.machine.identity.uid); err != nil {
		return fmt.Errorf("set its limits: %w", err)
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "channel"), os.NewFile(uintptr(pair[1]), "channel")
	defer theirs.Close()
	if err := b.startAgent(spec.Gateway, config, theirs); err != nil {
		ours.Close()
		return fmt.Errorf("start its agent: %w", err)
	}
	if spec.Open {
		b.client, b.remote = guest.NewOpenClient(ours, spec.HeldUntil, writableSize(spec))
	} else {
		b.client = guest.NewClient(ours, spec.HeldUntil, writableSize(spec))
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
	return b.machine.journal.record(b.id, entry{Agent: &agent})
}

func (b *box) startAgent(gateway sandbox.Gateway, config jail.Config, channel *os.File) error {
	home, cgroups, err := b.group.Open()
	if err != nil {
		return err
	}
	defer closeAll(cgroups)
	attr := b.machine.identity.namespaces()
	attr.Cloneflags |= unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	attr.AmbientCaps = slices.Concat(jail.Capabilities, b.launch.Capabilities)
	attr.Setsid = true // out of reach of the executor's terminal
	if home != nil {
		defer home.Close()
		attr.UseCgroupFD, attr.CgroupFD = true, int(home.Fd())
	}
	forGateway := make([]*os.File, jail.GatewayFiles)
	if gateway != nil {
		if b.egress, forGateway, err = newEgress(gateway, b.root.roots()); err != nil {
			return err
		}
		defer closeAll(forGateway)
	}
	config.Cgroups, config.Unified = len(cgroups), b.group.Unified
	text, err := json.Marshal(config)
	if err != nil {
		return err
	}
	settings, err := fileInMemory(text)
	if err != nil {
		return err
	}
	defer settings.Close()
	b.agent = &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{b.launch.Name}, Env: []string{"GOMAXPROCS=2", "GOTRACEBACK=none"},
		ExtraFiles: slices.Concat([]*os.File{channel, settings}, forGateway, cgroups, b.launch.Files),
		Stderr:     &b.lastWords, SysProcAttr: attr,
	}
	return b.agent.Start()
}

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

func (b *box) prepare(ctx context.Context, layers []layer.Layer) error {
	if err := b.client.Prepare(ctx, layers); err != nil || b.egress == nil {
		return b.explain(err)
	}
	return b.egress.start()
}

func (b *box) Run(ctx context.Context, cmd sandbox.Command) (sandbox.Result, error) {
	b.calling.Lock()
	defer b.calling.Unlock()
	// A command whose ctx has ended is reported as killed, so that must not fail this.
	killing, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if err := b.KillAll(killing); err != nil {
		return sandbox.Result{}, err
	}
	finish := b.group.Measure()
	result, err := b.client.Run(ctx, cmd)
	if b.launch.Account == nil {
		finish(&result)
	} else {
		var host sandbox.Result
		finish(&host)
		result, err = b.launch.Account(result, err, host)
	}
	if b.egress != nil && err == nil {
		b.egress.trap.Settle()
	}
	return result, b.explain(err)
}

func (b *box) ReadFile(ctx context.Context, path string, limit int64) ([]byte, error) {
	b.calling.Lock()
	defer b.calling.Unlock()
	content, err := b.client.ReadFile(ctx, path, limit)
	return content, b.explain(err)
}

func (b *box) Changes(ctx context.Context, w io.Writer, under ...string) error {
	b.calling.Lock()
	defer b.calling.Unlock()
	return b.explain(b.client.Changes(ctx, w, under...))
}

// explain adds how the agent ended to an error that came of losing it.
func (b *box) explain(err error) error {
	if !errors.Is(err, guest.ErrLost) {
		return err
	}
	_ = b.agent.Process.Kill() // it may be dead already
	select {
	case <-b.dead:
		return fmt.Errorf("%w (%s)", err, cmp.Or(b.lastWords.String(), b.agent.ProcessState.String()))
	case <-time.After(5 * time.Second):
		return err
	}
}

func (b *box) Destroy(ctx context.Context) error {
	// Whatever cannot be removed now is left to Sweep.
	defer b.machine.letGo(b.id)
	if b.egress != nil {
		defer b.egress.close()
	}
	if b.client != nil {
		_ = b.agent.Process.Kill() // it may be dead already
		b.client.Close()
		select {
		case <-b.dead:
		case <-ctx.Done():
			return fmt.Errorf("wait for the sandbox's processes to end: %w", ctx.Err())
		}
	}
	b.ending.Do(func() {
		b.root.release()
		if b.launch.Close != nil {
			b.launch.Close()
		}
	})
	if err := cgroup.Remove(ctx, b.group.Folders); err != nil {
		return err
	}
	return b.machine.journal.forget(b.id)
}
