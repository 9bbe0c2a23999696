//go:build linux && (amd64 || arm64)

package local

import (
	"context"
	"io"
	"sync"

	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

func (b *box) Start(ctx context.Context, cmd sandbox.Command) (sandbox.Process, error) {
	if b.remote == nil {
		return nil, guest.ErrNotOpen
	}
	finish := b.group.Watch()
	started, err := b.remote.Start(ctx, cmd)
	if err != nil {
		return nil, b.explain(err)
	}
	p := &accounted{Process: started, wait: sync.OnceValues(func() (sandbox.Result, error) {
		result, err := started.Wait()
		result, err = b.account(result, err, finish)
		return result, b.explain(err)
	})}
	go p.wait() //nolint:errcheck // The limits are read as the command ends, whenever its caller asks.
	return p, nil
}

// accounted adds what the host knows to the agent's word.
type accounted struct {
	sandbox.Process
	wait func() (sandbox.Result, error)
}

func (p *accounted) Wait() (sandbox.Result, error) { return p.wait() }

func (b *box) KillAll(ctx context.Context) error {
	if b.remote == nil {
		return nil // nothing outlives a Run
	}
	err := b.remote.KillAll(ctx)
	if b.egress != nil && err == nil {
		b.egress.trap.Settle()
	}
	return b.explain(err)
}

func (b *box) WriteFiles(ctx context.Context, r io.Reader) error {
	if b.remote == nil {
		return guest.ErrNotOpen
	}
	return b.explain(b.remote.WriteFiles(ctx, r))
}

func (b *box) ReadFiles(ctx context.Context, w io.Writer, path string, limit int64) error {
	if b.remote == nil {
		return guest.ErrNotOpen
	}
	return b.explain(b.remote.ReadFiles(ctx, w, path, limit))
}
