package guest

import (
	"context"
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Child is a command that has started, as its kernel has it.
type Child interface {
	// Signal sends a signal to its process group.
	Signal(unix.Signal)
	// Kill kills it, with all that it started and that has not left its session.
	Kill()
	// Wait is called once.
	Wait() (sandbox.Result, error)
}

// process implements [sandbox.Process], but takes one Write or Close at a time.
type process struct {
	console    *Console
	child      Child
	withinLine bool
	ended      atomic.Bool
	wait       func() (sandbox.Result, error)
}

// Attend takes over the console of a child that has started. The end of ctx kills it. Wait must be called.
func Attend(ctx context.Context, console *Console, child Child, stdout, stderr io.Writer) sandbox.Process {
	console.release()
	p := &process{console: console, child: child}
	finish, stop := console.relay(stdout, stderr), context.AfterFunc(ctx, child.Kill)
	p.wait = sync.OnceValues(func() (sandbox.Result, error) {
		result, err := child.Wait()
		p.ended.Store(true)
		if !stop() && result.ExitCode == exitKilled {
			result.Killed = true
		}
		finish()
		return result, err
	})
	return p
}

func (p *process) Write(data []byte) (int, error) {
	n, err := p.console.input.Write(data)
	if err != nil {
		return n, sandbox.ErrNoInput
	}
	if n > 0 {
		p.withinLine = data[n-1] != '\n' && data[n-1] != '\r'
	}
	return n, nil
}

func (p *process) Close() error {
	p.console.endInput(p.withinLine)
	return nil
}

func (p *process) Signal(_ context.Context, name string) error {
	if !p.ended.Load() {
		p.child.Signal(unix.SignalNum(name))
	}
	return nil
}

func (p *process) Resize(_ context.Context, size sandbox.Window) error {
	if p.console.terminal {
		_ = p.console.resize(size) // it fails only once the command has ended
	}
	return nil
}

func (p *process) Wait() (sandbox.Result, error) { return p.wait() }
