package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Process is a command that was started.
type Process struct {
	w              *World
	command        *exec.Cmd
	stdout, stderr *transcript
	done           chan struct{}
	server         bool
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	// Code is the exit code, or -1 after a signal.
	Code int

	t       testing.TB
	command string
}

// Run runs triplane to its end.
func (w *World) Run(args ...string) Result {
	w.t.Helper()
	return w.Start(args...).Wait()
}

// Start starts triplane.
func (w *World) Start(args ...string) *Process {
	w.t.Helper()
	return w.Launch(w.Command(args...))
}

// Launch starts what Command or Program prepared. It records the streams that the caller left unset.
func (w *World) Launch(command *exec.Cmd) *Process {
	w.t.Helper()
	p := &Process{w: w, command: command, stdout: newTranscript(), stderr: newTranscript(), done: make(chan struct{})}
	if command.Stdout == nil {
		command.Stdout = p.stdout
	}
	if command.Stderr == nil {
		command.Stderr = p.stderr
	}
	command.WaitDelay = 5 * time.Second // a child that outlives it may hold its streams
	require.NoError(w.t, command.Start())
	go func() {
		defer close(p.done)
		_ = command.Wait() // the Result has the exit code
	}()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.launched = append(w.launched, p)
	return p
}

func (w *World) processes() []*Process {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.launched)
}

func (p *Process) String() string {
	return fmt.Sprintf("%.300s", strings.TrimPrefix(strings.Join(p.command.Args, " "), p.w.root+"/bin/"))
}

// PID is the process's id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Stdout is what the process has printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr is like Stdout. A server logs there.
func (p *Process) Stderr() string { return p.stderr.String() }

// Await waits until the process has printed text, on either stream.
func (p *Process) Await(text string) {
	p.w.t.Helper()
	deadline := time.After(p.w.Patience)
	for ended := false; ; {
		stdout, moreStdout := p.stdout.snapshot()
		stderr, moreStderr := p.stderr.snapshot()
		switch {
		case strings.Contains(stdout, text), strings.Contains(stderr, text):
			return
		case ended:
			p.w.t.Fatalf("waited in vain for %q from %s", text, p.result())
		}
		select {
		case <-moreStdout:
		case <-moreStderr:
		case <-p.done:
			ended = true
		case <-deadline:
			ended = true
		}
	}
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	p.w.t.Helper()
	select {
	case <-p.done:
	case <-time.After(p.w.Patience):
		p.w.t.Fatalf("waited in vain for the end of %s", p.result())
	}
	return p.result()
}

// Signal sends a signal to a process that must still run.
func (p *Process) Signal(signal os.Signal) {
	p.w.t.Helper()
	require.NoError(p.w.t, p.command.Process.Signal(signal), "%s", p)
}

// Stop asks the process to end, and waits.
func (p *Process) Stop() Result {
	p.w.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// HangUp sends SIGHUP until the process has ended, since a closed window sends several, at no set time.
func (p *Process) HangUp() Result {
	p.w.t.Helper()
	for until := time.Now().Add(p.w.Patience); p.command.Process.Signal(syscall.SIGHUP) == nil && time.Now().Before(until); {
		time.Sleep(100 * time.Microsecond)
	}
	return p.Wait()
}

// Kill ends the process as a crash would, and waits.
func (p *Process) Kill() {
	p.w.t.Helper()
	_ = p.command.Process.Kill() // it may have ended
	p.Wait()
}

func (p *Process) result() Result {
	r := Result{Code: -1, t: p.w.t, command: p.String()}
	select {
	case <-p.done:
		r.Code = p.command.ProcessState.ExitCode()
	default:
	}
	r.Stdout, r.Stderr = p.Stdout(), p.Stderr()
	return r
}

func (r Result) String() string {
	return fmt.Sprintf("%s\nexit code: %d\nstdout: %s\nstderr: %s", r.command, r.Code, tail(r.Stdout), tail(r.Stderr))
}

// Exits requires an exit code.
func (r Result) Exits(code int) Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("expected the exit code %d of %s", code, r)
	}
	return r
}

// OK requires success, and returns stdout.
func (r Result) OK() string {
	r.t.Helper()
	return r.Exits(0).Stdout
}

// JSON parses stdout, which must be one document and nothing else.
func JSON[T any](r Result) T {
	r.t.Helper()
	var document T
	require.NoError(r.t, json.Unmarshal([]byte(r.Stdout), &document), "%s", r)
	return document
}
