package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// process implements [sandbox.Process].
type process struct {
	box     *Box
	running Running
	cmd     sandbox.Command
	alone   bool
	// purges is the box's count as the command started.
	purges int64

	// life ends when the command has, or cannot be followed further.
	life context.Context
	// leader is set once began is closed, and result and err once done is.
	began, done chan struct{}
	leader      leader
	result      sandbox.Result
	err         error

	feeding            sync.Mutex
	closed, withinLine bool
}

// attend follows the command in the background, and kills it if ctx ends or a writer fails.
func (p *process) attend(ctx context.Context, mark string) {
	var giveUp context.CancelCauseFunc
	p.life, giveUp = context.WithCancelCause(p.box.life)
	doomed, doom := context.WithCancel(ctx)
	var broken error
	into := func(w io.Writer) func([]byte) {
		return func(data []byte) {
			if broken == nil && len(data) > 0 {
				if _, broken = orDiscard(w).Write(data); broken != nil {
					doom()
				}
			}
		}
	}
	out := newOutput(mark, into(p.cmd.Stdout), into(p.cmd.Stderr), func(l leader) {
		p.leader = l
		close(p.began)
	})

	// Killing has a goroutine of its own, since a slow writer holds up the other.
	killed := make(chan struct{})
	spare := context.AfterFunc(doomed, func() {
		defer close(killed)
		if err := p.kill(); err != nil {
			// It may run on, so the box is of no more use.
			p.box.end(fmt.Errorf("kill a command: %w", err))
		}
		late := time.AfterFunc(patience, func() { giveUp(errors.New("a killed command did not end")) })
		context.AfterFunc(p.life, func() { late.Stop() })
	})
	go func() {
		defer close(p.done)
		defer doom()
		stdout, stderr := out.writers()
		err := reason(p.life, p.running.Follow(p.life, stdout, stderr))
		giveUp(sandbox.ErrNoInput)
		wasDoomed := !spare()
		if wasDoomed {
			<-killed // or it might hit the next command
		}
		if p.result, p.err = p.conclude(out, err, wasDoomed); broken != nil {
			p.err = broken
		}
	}()

	select {
	case <-p.began:
	case <-p.done:
	case <-time.After(patience):
		p.box.end(errors.New("a command did not start"))
	}
}

func (p *process) kill() error {
	select {
	case <-p.life.Done():
		return nil
	case <-p.began:
	}
	if p.alone {
		return p.box.do(p.box.life, "purge")
	}
	return p.box.do(p.box.life, "end_session", strconv.Itoa(p.leader.pid))
}

func (p *process) conclude(out *output, followed error, doomed bool) (sandbox.Result, error) {
	if !errors.Is(followed, errHeard) {
		if followed == nil {
			followed = fmt.Errorf("its keeper ended first: %q", out.complaint())
		}
		// It may run on, unseen.
		err := fmt.Errorf("follow a command: %w", followed)
		p.box.end(err)
		return sandbox.Result{}, err
	}
	result, expired, err := out.result()
	switch killed := result.ExitCode == exitKilled; {
	case err != nil:
		return sandbox.Result{}, err
	case expired && (killed || !out.started):
		p.box.lease.over.Store(true)
		return sandbox.Result{ExitCode: exitKilled, Killed: true}, guest.ErrLeaseEnded
	case out.started:
		result.Killed = killed && (doomed || p.box.purges.Load() != p.purges)
		cramped := !slices.ContainsFunc(p.box.disks, func(d disk) bool { return d.writable && !d.cramped })
		result.OutOfMemory = result.OutOfMemory && !result.Killed || result.OutOfDisk && cramped
		return result, nil
	case strings.Contains(out.complaint(), "Resource temporarily unavailable"):
		result.ExitCode, result.OutOfProcesses = exitCannotRun, true
		_, err = fmt.Fprintf(orDiscard(p.cmd.Stderr), "triplane: %s: the limit on processes is reached\n", p.cmd.Argv[0])
		return result, err
	case result.OutOfMemory:
		return result, nil // the files of earlier commands have used it all
	}
	return sandbox.Result{}, fmt.Errorf("the sandbox could not start a command: %q", out.complaint())
}

func (p *process) Wait() (sandbox.Result, error) {
	<-p.done
	return p.result, p.err
}

func (p *process) Write(data []byte) (int, error) {
	p.feeding.Lock()
	defer p.feeding.Unlock()
	if err := p.feed(data); err != nil {
		return 0, err
	}
	if n := len(data); n > 0 {
		p.withinLine = data[n-1] != '\n' && data[n-1] != '\r'
	}
	return len(data), nil
}

func (p *process) over() bool { return p.life.Err() != nil }

func (p *process) takesInput() bool { return p.cmd.Input && !p.closed && !p.over() }

func (p *process) feed(data []byte) error {
	if !p.takesInput() {
		return sandbox.ErrNoInput
	}
	return reason(p.life, p.running.Feed(p.life, data))
}

func (p *process) Close() (err error) {
	p.feeding.Lock()
	defer p.feeding.Unlock()
	switch {
	case !p.takesInput():
	case p.cmd.Terminal == nil:
		p.closed, err = true, reason(p.life, p.running.EndInput(p.life))
	case p.withinLine:
		err = p.feed([]byte("\x04\x04")) // the first only ends the line
	default:
		err = p.feed([]byte("\x04"))
	}
	if p.withinLine = false; errors.Is(err, sandbox.ErrNoInput) {
		return nil
	}
	return err
}

// signals are Linux's, whatever the executor runs on.
var signals = strings.Fields(`HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP
	TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS`)

func (p *process) Signal(ctx context.Context, name string) error {
	short := strings.TrimPrefix(strings.ToUpper(name), "SIG")
	if !slices.Contains(signals, short) {
		return fmt.Errorf("%q: %w", name, sandbox.ErrNoSignal)
	}
	if p.over() {
		return nil
	}
	return p.box.do(ctx, "signal", short, strconv.Itoa(p.leader.pid))
}

func (p *process) Resize(ctx context.Context, w sandbox.Window) error {
	if p.over() || p.leader.terminal == "" {
		return nil
	}
	return p.box.do(ctx, append([]string{"resize", p.leader.terminal}, size(w)...)...)
}
