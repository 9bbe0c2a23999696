package mcptools

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/triplane-run/triplane/cmd/triplane/internal/openjob"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

type runArgs struct {
	target
	Command        string            `json:"command" jsonschema:"A line or a script for sh -c"`
	Cwd            string            `json:"cwd,omitempty" jsonschema:"Absolute, or relative to /workspace"`
	Env            map[string]string `json:"env,omitempty"`
	Stdin          string            `json:"stdin,omitempty" jsonschema:"The command's input"`
	KeepStdin      bool              `json:"keep_stdin,omitempty" jsonschema:"Leave stdin open, for sandbox_input"`
	TimeoutSeconds uint32            `json:"timeout_seconds,omitempty" jsonschema:"Kill the command after this long"`
	Background     bool              `json:"background,omitempty" jsonschema:"Return at once, as for a server"`
	Key            string            `json:"key,omitempty" jsonschema:"Sent again with this key, the command does not run again"`
	waiting
}

type commandResult struct {
	Number     int          `json:"number" jsonschema:"Names the command for sandbox_output, sandbox_input and sandbox_signal"`
	State      events.State `json:"state" jsonschema:"pending or running, and then succeeded, failed, timed_out, cancelled, skipped or lost"`
	ExitCode   *int         `json:"exit_code,omitempty"`
	Stdout     string       `json:"stdout"`
	Stderr     string       `json:"stderr"`
	StdoutNext int64        `json:"stdout_next" jsonschema:"The stdout_from at which to go on"`
	StderrNext int64        `json:"stderr_next" jsonschema:"The stderr_from at which to go on"`
	Notes      []string     `json:"notes,omitempty"`
}

func (t tools) run(ctx context.Context, args runArgs) (commandResult, error) {
	id, err := t.find(ctx, args.target)
	if err != nil {
		return commandResult{}, err
	}
	if args.Stdin != "" && args.KeepStdin {
		return commandResult{}, invalid("with keep_stdin, send the input through sandbox_input")
	}
	status, err := t.api.Start(ctx, id, args.Key, events.Exec{
		Run: contract.Command{Shell: args.Command}, Cwd: args.Cwd, Env: args.Env, Background: args.Background,
		Timeout: contract.Duration(time.Duration(args.TimeoutSeconds) * time.Second), Input: args.Stdin != "" || args.KeepStdin,
	})
	if err != nil {
		return commandResult{}, err
	}
	if args.Stdin != "" && status.End == nil {
		go t.feed(context.WithoutCancel(ctx), id, status.Number, args.Stdin)
	}
	if args.Background {
		args.WaitSeconds = cmp.Or(args.WaitSeconds, new(0))
	}
	return t.watch(ctx, id, outputArgs{commandArgs: commandArgs{Number: status.Number}, waiting: args.waiting})
}

// feed outlasts its call, since a command may read its input long after that has returned.
func (t tools) feed(ctx context.Context, id string, number int, input string) {
	if err := t.api.Feed(ctx, id, number, strings.NewReader(input)); err != nil {
		_ = t.api.SignalCommand(ctx, id, number, "HUP") // or it would wait for ever; its status then tells
	}
}

type commandArgs struct {
	target
	Number int `json:"number" jsonschema:"The command's number, from sandbox_run"`
}

type outputArgs struct {
	commandArgs
	StdoutFrom int64 `json:"stdout_from,omitempty"`
	StderrFrom int64 `json:"stderr_from,omitempty"`
	waiting
}

func (t tools) output(ctx context.Context, args outputArgs) (commandResult, error) {
	id, err := t.find(ctx, args.target)
	if err != nil {
		return commandResult{}, err
	}
	return t.watch(ctx, id, args)
}

// watch returns a command's output once it has ended and is saved, or the agent has waited long enough.
func (t tools) watch(ctx context.Context, id string, args outputArgs) (commandResult, error) {
	stdout := &excerpt{next: args.StdoutFrom, hint: "sandbox_output with stdout_from"}
	stderr := &excerpt{next: args.StderrFrom, hint: "sandbox_output with stderr_from"}
	streams := func() client.Streams {
		return client.Streams{Stdout: stdout, Stderr: stderr, StdoutFrom: stdout.next, StderrFrom: stderr.next, Sync: true}
	}
	patient, cancel := context.WithTimeout(ctx, args.patience())
	defer cancel()
	status, err := t.api.Attach(patient, id, args.Number, streams())
	if errors.Is(err, context.DeadlineExceeded) {
		status, err = t.api.Poll(ctx, id, args.Number, streams())
	}
	result := commandResult{
		Number: status.Number, State: status.State, Notes: openjob.Remarks(status),
		Stdout: stdout.String(), Stderr: stderr.String(), StdoutNext: stdout.next, StderrNext: stderr.next,
	}
	if status.End != nil {
		result.ExitCode = status.End.ExitCode
	}
	return result, err
}

type inputArgs struct {
	commandArgs
	Text string `json:"text,omitempty"`
	End  bool   `json:"end,omitempty" jsonschema:"Close stdin after the text"`
}

type done struct {
	Done bool `json:"done"`
}

func (t tools) input(ctx context.Context, args inputArgs) (done, error) {
	id, err := t.find(ctx, args.target)
	if err == nil {
		err = t.api.Input(ctx, id, args.Number, []byte(args.Text), args.End)
	}
	return done{true}, err
}

type signalArgs struct {
	commandArgs
	Signal string `json:"signal,omitempty" jsonschema:"Such as INT or KILL; TERM by default"`
}

func (t tools) signal(ctx context.Context, args signalArgs) (done, error) {
	id, err := t.find(ctx, args.target)
	if err == nil {
		err = t.api.SignalCommand(ctx, id, args.Number, cmp.Or(args.Signal, "TERM"))
	}
	return done{true}, err
}
