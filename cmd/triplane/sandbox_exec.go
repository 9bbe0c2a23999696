package main

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/terminal"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// execution is the flags of `sandbox exec` and `sandbox shell`.
type execution struct {
	key, cwd, timeout       string
	env                     []string
	input, terminal, detach bool
}

func executionFlags(command *cobra.Command) *execution {
	e, flags := &execution{}, command.Flags()
	flags.StringVar(&e.cwd, "cwd", "", "start in this `folder`, absolute or relative to /workspace")
	flags.StringArrayVarP(&e.env, "env", "e", nil, "set a variable, as `NAME=VALUE`")
	flags.StringVar(&e.timeout, "timeout", "", "kill the command after this `duration`")
	return e
}

func (c *cli) exec() *cobra.Command {
	command := &cobra.Command{
		Use:   "exec SANDBOX [flags] -- COMMAND...",
		Short: "Run a command in a sandbox",
		Long: `Run a command, and return once what it changed is saved. Its stdout, stderr and exit code come through;
124 is a timeout, and 125 a failure of Triplane's. Ctrl-C is passed on, and a second leaves the command running.`,
		Example: `  triplane sandbox exec $id -- sh -c 'make test | tail'
  git diff | triplane sandbox exec $id -i -- git apply
  n=$(triplane sandbox exec $id -d -- npm start)`,
		Args:              cobra.MinimumNArgs(2),
		ValidArgsFunction: c.arguments(complete.Sandboxes),
		PreRun:            func(*cobra.Command, []string) { c.waits = true },
	}
	e, flags := executionFlags(command), command.Flags()
	flags.BoolVarP(&e.input, "input", "i", false, "pass stdin on; with -d, let `attach -i` do so later")
	flags.BoolVarP(&e.terminal, "terminal", "t", false, "give the command a terminal, and pass stdin on")
	flags.BoolVarP(&e.detach, "detach", "d", false, "run it in the background, and print its number")
	flags.StringVar(&e.key, "key", "", "run it only once under this `key`; a repeat gives the first's output and exit code")
	command.RunE = c.inSandbox(func(ctx context.Context, api *client.Client, id string, argv []string) error {
		// In `exec ID ls -d`, nobody can say whose the flag is.
		flagged := e.input || e.terminal || e.detach || e.key+e.cwd+e.timeout != "" || len(e.env) > 0
		if dash := command.ArgsLenAtDash(); dash > 1 || dash < 0 && flagged {
			return invalid("put -- before the command, to keep its flags apart from those of exec")
		}
		return c.execute(ctx, api, id, e, contract.Command{Args: argv})
	})
	return command
}

func (c *cli) shell() *cobra.Command {
	command := &cobra.Command{
		Use:   "shell SANDBOX",
		Short: "Start a shell in a sandbox, on your terminal",
		Long: `Start bash, or sh if the image has no bash. If stdin is no terminal, the shell reads it as a script.
Typing ~. at the start of a line leaves the shell running, for "sandbox attach -i".`,
		Example: `  triplane sandbox shell $id
  triplane sandbox shell alice-shop --cwd src`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Sandboxes),
		PreRun:            func(*cobra.Command, []string) { c.waits = true },
	}
	e := executionFlags(command)
	command.RunE = c.inSandbox(func(ctx context.Context, api *client.Client, id string, _ []string) error {
		e.input, e.terminal = true, terminal.Is(os.Stdin)
		return c.execute(ctx, api, id, e, contract.Command{Shell: "bash -c : 2>/dev/null && exec bash; exec sh"})
	})
	return command
}

func (c *cli) execute(ctx context.Context, api *client.Client, id string, e *execution, run contract.Command) (err error) {
	exec := events.Exec{Run: run, Cwd: e.cwd, Background: e.detach, Input: e.input || e.terminal}
	if e.terminal {
		exec.Terminal, exec.Env = new(terminal.Size()), map[string]string{"TERM": cmp.Or(os.Getenv("TERM"), "xterm")}
	}
	if exec.Env, err = withPairs(exec.Env, "--env", e.env); err != nil {
		return err
	}
	if err := setDuration(&exec.Timeout, "--timeout", e.timeout); err != nil {
		return err
	}
	if e.detach {
		status, err := api.Start(ctx, id, e.key, exec)
		if err != nil {
			return err
		}
		return c.print(status, func(*view.Screen) { fmt.Fprintln(c.stdout, status.Number) })
	}
	t := tether{cli: c, api: api, id: id, input: exec.Input, terminal: e.terminal, owns: true}
	return t.hold(ctx, func(ctx context.Context, streams client.Streams) (events.CommandStatus, error) {
		return api.Exec(ctx, id, e.key, exec, streams)
	})
}
