//go:build linux && (amd64 || arm64)

package local

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// box is a cell with a job.
type box struct {
	*cell
	root   root
	launch Launch
	// shares is set if its workspace lies over a base that other boxes use too.
	shares bool
	client *guest.Client
	// calling is held for each of the client's calls.
	calling sync.Mutex
	// remote is nil in a box that is not open.
	remote *guest.Remote
	ending sync.Once
}

// admit gives the cell its job, and returns when the box is ready for a command.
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
	result, err = b.account(result, err, finish)
	if b.egress != nil && err == nil {
		b.egress.trap.Settle()
	}
	return result, b.explain(err)
}

// account adds what the host's cgroup saw, which finish tells, to the agent's word on a command.
func (b *box) account(result sandbox.Result, err error, finish func(*sandbox.Result)) (sandbox.Result, error) {
	if b.launch.Account == nil {
		finish(&result)
		return result, err
	}
	var host sandbox.Result
	finish(&host)
	return b.launch.Account(result, err, host)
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

func (b *box) Destroy(ctx context.Context) error {
	if b.client != nil {
		defer b.client.Close()
	}
	return b.destroy(ctx, func() {
		b.ending.Do(func() {
			b.root.release()
			if b.launch.Close != nil {
				b.launch.Close()
			}
		})
	})
}
