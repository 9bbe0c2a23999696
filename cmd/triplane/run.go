package main

import (
	"context"
	"errors"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) run() *cobra.Command {
	command := &cobra.Command{
		Use:   "run JOB.yaml | run [flags] -- COMMAND...",
		Short: "Run a job or one command, and show it until it ends",
		Long: `Run a job file, or one command under the strictest contract. Ctrl-C cancels the job.

With a file, the exit code is 0 if the job succeeded, 1 if it ended otherwise, and 3 if it waits for
a person. With a command, its stdout, stderr and exit code come through; 124 is a timeout, and 125
a failure of Triplane's. Refused input is 2.`,
		Example: `  triplane run job.yaml --input issue_id=77
  triplane run --dir . --setup 'npm ci' --allow set:npm -- npm test
  triplane run --image node:24 --isolation gvisor --dir . -- npm test
  triplane run --dir . -- sh -c 'gofmt -w . && git status --short'`,
		ValidArgsFunction: c.arguments(complete.Documents),
	}
	inputs := inputFlag(command)
	one := oneCommandFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		c.submits, c.waits = true, true
		switch dash := command.ArgsLenAtDash(); {
		case dash == 0 && len(args) > 0:
			return c.runOne(command.Context(), one, args, *inputs)
		case len(args) == 0:
			return invalid("give a job file, or -- and a command; `triplane new` writes a job file")
		case dash >= 0 || len(args) != 1:
			return invalid("give one job file, or put -- before the command: triplane run --dir . -- COMMAND")
		case one.changed() != "":
			return invalid("--%s goes with a command after --; a job file has its own field for it", one.changed())
		default:
			return c.runFile(command.Context(), args[0], *inputs)
		}
	}
	return command
}

func (c *cli) runFile(ctx context.Context, path string, inputs []string) error {
	file, err := c.readJob(path, inputs)
	if err != nil {
		return err
	}
	api, err := c.connect(ctx)
	if err != nil {
		return err
	}
	status, err := c.attend(ctx, api, file, false)
	if err != nil {
		return err
	}
	c.screen.Summary(status)
	if err := c.print(status, func(*view.Screen) {}); err != nil {
		return err
	}
	return exitOf(status)
}

// attend submits a job and follows it. An interrupt cancels the job, and so does a reader who has gone.
func (c *cli) attend(ctx context.Context, api *client.Client, file *jobFile, bare bool) (events.Status, error) {
	var interrupted <-chan struct{}
	status, err := c.send(ctx, api, file, func(ctx context.Context, job contract.Job) (events.Status, error) {
		// From here on there may be a job to cancel, so a signal must not simply end the process.
		interrupted = onInterrupt(ctx).Done()
		signal.Ignore(syscall.SIGPIPE)
		return api.Submit(ctx, job)
	})
	if err != nil {
		return status, err
	}
	id := status.ID
	if !bare {
		c.screen.Say(view.Dim, "job %s", id)
	}
	go func() {
		<-interrupted
		c.screen.Warn("cancelling; press Ctrl-C again to leave without waiting")
		_, _ = api.Cancel(ctx, id, events.Cancel{Comment: "interrupted"}) // if it is too late, the status says so
	}()

	follower := &view.Follower{Client: api, Screen: c.screen, Stdout: c.stdout, Stderr: c.stderr, Bare: bare}
	if c.json {
		follower.Stdout = c.stderr
	}
	status, err = follower.Follow(ctx, id)
	if errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.EIO) { // a closed pipe, or a closed window
		_, _ = api.Cancel(ctx, id, events.Cancel{Comment: "nobody read its output"})
		return status, exitBrokenPipe
	}
	return status, err
}
