package guest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/triplane-run/triplane/internal/safepack"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// remoteProcess implements [sandbox.Process].
type remoteProcess struct {
	remote  *Remote
	id      uint64
	client  *Client
	noInput atomic.Bool
	// listening is set while it is the other side that is waited for, and not the caller's writers.
	listening atomic.Bool
	// started is closed once the other side knows the id, and ended once result and err are set.
	started, ended chan struct{}
	result         sandbox.Result
	err            error
}

// Spawn is Start for a command in the form in which it travels.
func (r *Remote) Spawn(ctx context.Context, program Program, stdout, stderr io.Writer) (sandbox.Process, error) {
	select {
	case <-ctx.Done():
		return Stillborn(func() (sandbox.Result, error) { return sandbox.Result{ExitCode: exitKilled, Killed: true}, nil }), nil
	default:
	}
	p := &remoteProcess{remote: r, id: r.lastID.Add(1), started: make(chan struct{}), ended: make(chan struct{})}
	p.noInput.Store(!program.Input && program.Terminal == nil)
	p.client = r.dial(openRequest{Start: &startRequest{ID: p.id, Lease: time.Until(r.heldUntil()), Program: program}})
	defer time.AfterFunc(allowance(r.patience, 0), p.client.Close).Stop() // unless it has started by then
	ctx, kill := context.WithCancel(ctx)
	stop := context.AfterFunc(ctx, p.kill)
	go func() {
		defer close(p.ended)
		defer kill()
		defer stop()
		defer p.client.Close()
		p.result, p.err = p.listen(&sink{to: stdout}, &sink{to: stderr}, kill)
	}()
	select {
	case <-p.started:
		return p, nil
	case <-p.ended:
	}
	select {
	case <-p.started:
		return p, nil
	default:
		return nil, cmp.Or(p.err, fmt.Errorf("%w: a command ended without starting", ErrLost))
	}
}

func (p *remoteProcess) listen(stdout, stderr *sink, kill func()) (sandbox.Result, error) {
	for started := false; ; {
		p.listening.Store(true)
		kind, payload, err := p.client.wire.receive()
		p.listening.Store(false)
		switch {
		case err != nil:
			return sandbox.Result{}, p.client.lose(err)
		case kind == frameStarted && !started:
			started = true
			close(p.started)
		case kind == frameData:
			_, err = stdout.Write(payload)
		case kind == frameStderr:
			_, err = stderr.Write(payload)
		case kind == frameEnd:
			p.noInput.Store(true)
		case kind == frameReply:
			var answer reply
			if err := safepack.Unmarshal(payload, &answer); err != nil {
				return sandbox.Result{}, p.client.lose(err)
			}
			if err = cmp.Or(stdout.err, stderr.err); err == nil && answer.Failure != nil {
				err = answer.Failure
			}
			return answer.Result, err
		default:
			return sandbox.Result{}, p.client.lose(fmt.Errorf("unexpected frame of kind %d", kind))
		}
		if err != nil {
			kill()
		}
	}
}

// kill gives up on an agent that does not obey in time.
func (p *remoteProcess) kill() {
	ctx, cancel := context.WithTimeout(context.Background(), p.remote.patience)
	defer cancel()
	select {
	case <-p.started:
		_ = p.control(ctx, controlRequest{Kill: true}) // the process's own end says what went wrong
	case <-p.ended:
	case <-ctx.Done():
	}
	for ticks := time.Tick(p.remote.patience); ; {
		select {
		case <-p.ended:
			return
		case <-ticks:
			if p.listening.Load() {
				p.client.Close()
			}
		}
	}
}

func (p *remoteProcess) Write(data []byte) (int, error) {
	if p.noInput.Load() {
		return 0, sandbox.ErrNoInput
	}
	n, err := frameWriter{p.client.wire, frameData}.Write(data)
	if err != nil {
		return n, sandbox.ErrNoInput
	}
	return n, nil
}

// Close does not wait for room, since the command may never read.
func (p *remoteProcess) Close() error {
	if !p.noInput.Swap(true) {
		go func() { _ = p.client.wire.send(frameEnd, nil) }() // it fails once the command has ended
	}
	return nil
}

func (p *remoteProcess) Signal(ctx context.Context, name string) error {
	return p.control(ctx, controlRequest{Signal: signalName(name)})
}

func (p *remoteProcess) Resize(ctx context.Context, size sandbox.Window) error {
	return p.control(ctx, controlRequest{Resize: &size})
}

func (p *remoteProcess) control(ctx context.Context, req controlRequest) error {
	req.ID = p.id
	return p.remote.call(ctx, openRequest{Control: &req}, nil, nil)
}

func (p *remoteProcess) Wait() (sandbox.Result, error) {
	<-p.ended
	return p.result, p.err
}
