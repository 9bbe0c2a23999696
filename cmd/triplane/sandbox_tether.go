package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/cmd/triplane/internal/openjob"
	"github.com/triplane-run/triplane/cmd/triplane/internal/terminal"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

// tether ties this process's streams, terminal, signals and exit code to a command in a sandbox.
type tether struct {
	*cli
	api             *client.Client
	id              string
	input, terminal bool
	// owns passes this process's signals on. Otherwise they end only this process.
	owns bool
}

// hold calls follow with the streams to use, and reports how the command ended.
func (t tether) hold(ctx context.Context, follow func(context.Context, client.Streams) (events.CommandStatus, error)) error {
	var stdout, stderr strings.Builder
	streams := client.Streams{Stdout: t.screen.Through(t.stdout), Stderr: t.screen.Through(t.stderr), Sync: true}
	if t.json {
		streams.Stdout, streams.Stderr = &stdout, &stderr
	}
	status, err := t.attend(ctx, streams, follow)
	switch {
	case errors.Is(err, syscall.EPIPE):
		t.part(ctx, status, "PIPE")
		return exitBrokenPipe
	case errors.Is(err, terminal.ErrLeft) && status.Number > 0:
		t.screen.Warn(err.Error())
		t.screen.Say(view.Dim, "triplane: come back with `triplane sandbox attach %s %d`", t.id, status.Number)
		return exitInterrupted
	case errors.Is(err, terminal.ErrLeft):
		return exitInterrupted
	case err != nil:
		// With its input cut, the command would wait for ever.
		if _, unread := errors.AsType[*os.PathError](err); unread {
			t.part(ctx, status, "HUP")
			t.hangUp(ctx, status)
		}
		return err
	}
	for _, remark := range openjob.Remarks(status) {
		t.screen.Warn(remark)
	}
	if err := t.print(newCommandResult(status, stdout.String(), stderr.String()), func(*view.Screen) {}); err != nil {
		return err
	}
	return exitOfCommand(status)
}

// attend has the terminal and the signals for as long as follow runs.
func (t tether) attend(ctx context.Context, streams client.Streams, follow func(context.Context, client.Streams) (events.CommandStatus, error)) (events.CommandStatus, error) {
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	if t.input {
		streams.Stdin = os.Stdin
	}
	raw := t.input && t.terminal && terminal.Is(os.Stdin)
	if raw {
		restore, err := terminal.Raw()
		if err != nil {
			return events.CommandStatus{}, err
		}
		defer restore()
		streams.Stdin = &terminal.Keys{From: os.Stdin}
	}
	numbered := make(chan int, 1)
	streams.Accepted = func(c events.CommandStatus) {
		if numbered <- c.Number; raw {
			go terminal.Follow(ctx, func(size events.Window) { _ = t.api.Resize(ctx, t.id, c.Number, size) }) // it may have ended
		}
	}

	signal.Ignore(syscall.SIGPIPE)
	caught := make(chan os.Signal, 2)
	signal.Notify(caught, endingSignals()...)
	defer signal.Stop(caught)
	defer outliveHangUps()
	go func() {
		if first := next(ctx, caught); first != nil && t.owns {
			go func() {
				if number := next(ctx, numbered); number > 0 {
					_ = t.api.SignalCommand(ctx, t.id, number, unix.SignalName(first.(syscall.Signal))) // it may have ended
				}
			}()
			for next(ctx, caught) == syscall.SIGHUP { // one closed window sends several
				continue
			}
		}
		leave(terminal.ErrLeft)
	}()
	return follow(ctx, streams)
}

// next returns the zero T if ctx ends first.
func next[T any](ctx context.Context, from <-chan T) (value T) {
	select {
	case value = <-from:
	case <-ctx.Done():
	}
	return value
}

// partingPatience outlasts the election of a NATS leader.
const partingPatience = 30 * time.Second

// part sends a last signal to a command that this process can no longer serve.
func (t tether) part(ctx context.Context, c events.CommandStatus, name string) {
	ctx, cancel := context.WithTimeout(ctx, partingPatience)
	defer cancel()
	if t.owns && c.Number > 0 {
		_ = t.api.SignalCommand(ctx, t.id, c.Number, name) // it may have ended
	}
}

// hangUp ends a terminal's input, as a real hang-up does. A shell that gets the signal just before it waits for a key
// sleeps on until there is one.
func (t tether) hangUp(ctx context.Context, c events.CommandStatus) {
	ctx, cancel := context.WithTimeout(ctx, partingPatience)
	defer cancel()
	if t.owns && t.input && t.terminal && c.Number > 0 {
		_, _ = t.api.Attach(ctx, t.id, c.Number, client.Streams{Stdin: strings.NewReader("")}) // it may have ended
	}
}

func exitOfCommand(c events.CommandStatus) error {
	switch end := c.End; {
	case end == nil:
		return exitWaiting
	case c.State == events.TimedOut:
		return exitTimeout
	case c.RolledBack || end.Failure != nil:
		return exitOurFault
	case end.ExitCode != nil && *end.ExitCode != 0:
		return exit(*end.ExitCode)
	case end.Stdout.Cut > 0:
		return exitOurFault
	default:
		return nil
	}
}

// commandResult is a command with its output, for --json. Output that is not UTF-8 is in the other field.
type commandResult struct {
	events.CommandStatus
	ExitCode     *int   `json:"exit_code"`
	Stdout       string `json:"stdout"`
	Stderr       string `json:"stderr"`
	StdoutBase64 []byte `json:"stdout_base64,omitempty"`
	StderrBase64 []byte `json:"stderr_base64,omitempty"`
}

func newCommandResult(c events.CommandStatus, stdout, stderr string) commandResult {
	r := commandResult{CommandStatus: c, Stdout: stdout, Stderr: stderr}
	if c.End != nil {
		r.ExitCode = c.End.ExitCode
	}
	if !utf8.ValidString(stdout) {
		r.Stdout, r.StdoutBase64 = "", []byte(stdout)
	}
	if !utf8.ValidString(stderr) {
		r.Stderr, r.StderrBase64 = "", []byte(stderr)
	}
	return r
}
