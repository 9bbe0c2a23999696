package main

import (
	"context"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) ps() *cobra.Command {
	command := &cobra.Command{
		Use:               "ps SANDBOX",
		Short:             "List the commands that run in a sandbox",
		Example:           `  triplane sandbox ps -a $id`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Sandboxes),
	}
	all := command.Flags().BoolP("all", "a", false, "also those that have ended")
	command.RunE = c.inSandbox(func(ctx context.Context, api *client.Client, id string, _ []string) error {
		commands, err := api.Commands(ctx, id)
		commands = slices.DeleteFunc(commands, func(c events.CommandStatus) bool { return c.End != nil && !*all })
		if err != nil {
			return err
		}
		return tabulate(c, commands, view.Commands)
	})
	return command
}

// onCommand is inSandbox for a command whose second argument is the number of one in the sandbox.
func (c *cli) onCommand(do func(ctx context.Context, api *client.Client, id string, target events.CommandStatus) error) func(*cobra.Command, []string) error {
	return c.inSandbox(func(ctx context.Context, api *client.Client, id string, args []string) error {
		number, err := strconv.Atoi(args[0])
		if err != nil {
			return invalid("%q is not a command's number: `triplane sandbox ps -a` lists them", args[0])
		}
		target, err := api.Command(ctx, id, number)
		if err != nil {
			return err
		}
		return do(ctx, api, id, target)
	})
}

func offsetFlags(command *cobra.Command) (stdout, stderr *int64) {
	return command.Flags().Int64("stdout-from", 0, "start at this `byte` of stdout"), command.Flags().Int64("stderr-from", 0, "start at this `byte` of stderr")
}

func (c *cli) attach() *cobra.Command {
	command := &cobra.Command{
		Use:   "attach SANDBOX NUMBER",
		Short: "Follow a command until it ends, and exit as it does",
		Long:  "Follow a command from the start of its output, or from an offset. Ctrl-C leaves it running.",
		Example: `  triplane sandbox attach $id 3
  triplane sandbox attach -i $id 3`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: c.arguments(complete.Sandboxes, complete.Commands),
		PreRun:            func(*cobra.Command, []string) { c.waits = true },
	}
	stdout, stderr := offsetFlags(command)
	input := command.Flags().BoolP("input", "i", false, "pass stdin on, to a command of yours that takes input")
	command.RunE = c.onCommand(func(ctx context.Context, api *client.Client, id string, target events.CommandStatus) error {
		onTerminal := target.Exec != nil && target.Exec.Terminal != nil
		if *input && !onTerminal && (target.Exec == nil || !target.Exec.Input) {
			return events.Refuse(events.Conflict, "command %d takes no input: it was started without -i", target.Number)
		}
		t := tether{cli: c, api: api, id: id, input: *input, terminal: onTerminal}
		return t.hold(ctx, func(ctx context.Context, streams client.Streams) (events.CommandStatus, error) {
			streams.StdoutFrom, streams.StderrFrom = *stdout, *stderr
			return api.Attach(ctx, id, target.Number, streams)
		})
	})
	return command
}

func (c *cli) output() *cobra.Command {
	command := &cobra.Command{
		Use:               "output SANDBOX NUMBER",
		Short:             "Print a command's output so far",
		Long:              "Print what a command has written so far. The exit code is the command's own, or 3 while it runs.",
		Example:           `  triplane sandbox output $id 3 --stdout-from 4096`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: c.arguments(complete.Sandboxes, complete.Commands),
		PreRun:            func(*cobra.Command, []string) { c.waits = true },
	}
	stdout, stderr := offsetFlags(command)
	command.RunE = c.onCommand(func(ctx context.Context, api *client.Client, id string, target events.CommandStatus) error {
		return tether{cli: c, api: api, id: id}.hold(ctx, func(ctx context.Context, streams client.Streams) (events.CommandStatus, error) {
			streams.StdoutFrom, streams.StderrFrom = *stdout, *stderr
			return api.Poll(ctx, id, target.Number, streams)
		})
	})
	return command
}

func (c *cli) kill() *cobra.Command {
	command := &cobra.Command{
		Use:               "kill SANDBOX NUMBER",
		Short:             "Send a signal to a command's process group",
		Example:           `  triplane sandbox kill $id 3 -s INT`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: c.arguments(complete.Sandboxes, complete.Commands),
	}
	name := command.Flags().StringP("signal", "s", "TERM", "the signal's `name`")
	command.RunE = c.onCommand(func(ctx context.Context, api *client.Client, id string, target events.CommandStatus) error {
		if err := api.SignalCommand(ctx, id, target.Number, *name); err != nil {
			return err
		}
		return c.print(target, func(*view.Screen) {})
	})
	return command
}
