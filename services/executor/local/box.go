//go:build linux && (amd64 || arm64)

package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/local/cgroup"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// box is a jail and its cgroups. The namespaces, mounts and files all end with the jail's first process,
// which is the agent or stands in its place.
type box struct {
	machine *Machine
	root    root
	launch  Launch
	// shares is set if its workspace lies over a base that other boxes use too.
	shares  bool
	id      string
	group   *cgroup.Group
	agent   *exec.Cmd
	channel *os.File
	// client is nil until the box has a job.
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
	if b.channel != nil {
		defer b.channel.Close()
	}
	if b.dead != nil {
		_ = b.agent.Process.Kill() // it may be dead already
		if b.client != nil {
			b.client.Close()
		}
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
