package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/openjob"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) sandbox() *cobra.Command {
	command := parent("sandbox", "Open a sandbox, and work in it command by command")
	command.Long = `An open job takes commands and files until it is closed. Then its diff, checks and review follow.
SANDBOX is that job's id, or the key of its persistent sandbox.`
	command.Example = `  id=$(triplane sandbox open --dir .)
  triplane sandbox exec $id -- make test
  triplane sandbox close $id`
	command.AddCommand(
		c.openSandbox(), c.exec(), c.shell(), c.cp(), c.ps(), c.attach(), c.output(), c.kill(),
		c.network(), c.stopSandbox(), c.closeSandbox(), c.listSandboxes(), c.removeSandbox(),
	)
	return command
}

// inSandbox is remote for a command whose first argument names an open job. It passes on the others.
func (c *cli) inSandbox(do func(ctx context.Context, api *client.Client, id string, args []string) error) func(*cobra.Command, []string) error {
	return c.remote(func(ctx context.Context, api *client.Client, args []string) error {
		id, err := openjob.Find(ctx, api, args[0])
		if err != nil {
			return err
		}
		return do(ctx, api, id, args[1:])
	})
}

func (c *cli) network() *cobra.Command {
	command := &cobra.Command{
		Use:   "network SANDBOX (--only HOST... | --deny-all | --ask HOST...)",
		Short: "Narrow a sandbox's network now, or ask a reviewer to widen it",
		Long: `--only and --deny-all return once they are in force, for open connections too.
--ask stops the sandbox and seals its evidence; the job then waits for "triplane approve", and the exit code is 3.`,
		Example: `  triplane sandbox network $id --only set:npm
  triplane sandbox network $id --deny-all
  triplane sandbox network $id --ask api.example.com`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Sandboxes),
	}
	only := command.Flags().StringArray("only", nil, "keep only this `host`, host:port, *.host, CIDR or set:NAME; may be repeated")
	denyAll := command.Flags().Bool("deny-all", false, "keep nothing")
	ask := command.Flags().StringArray("ask", nil, "ask for this `host` too; may be repeated")
	command.MarkFlagsMutuallyExclusive("only", "deny-all", "ask")
	command.RunE = c.inSandbox(func(ctx context.Context, api *client.Client, id string, _ []string) error {
		if len(*ask) == 0 {
			change, err := openjob.Narrowing(*only)
			if err != nil || len(*only) == 0 && !*denyAll {
				return cmp.Or(err, invalid("give --only, --deny-all or --ask"))
			}
			return c.answer(api.ChangeNetwork(ctx, id, change))
		}
		if _, err := api.ChangeNetwork(ctx, id, events.NetworkChange{Widen: *ask}); err != nil {
			return err
		}
		c.waits = true
		return c.waitFor(ctx, api, id)
	})
	return command
}

func (c *cli) stopSandbox() *cobra.Command {
	return &cobra.Command{
		Use:               "stop SANDBOX",
		Short:             "Save a sandbox's files and end its processes; the next command resumes it",
		Example:           `  triplane sandbox stop $id`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Sandboxes),
		RunE: c.inSandbox(func(ctx context.Context, api *client.Client, id string, _ []string) error {
			c.screen.Doing("stopping " + id)
			status, err := api.Stop(ctx, id)
			c.screen.Doing("")
			if err := c.answer(status, err); err != nil || status.Reason == "" || status.State == events.Queued {
				return err
			}
			return exitFailed
		}),
	}
}

func (c *cli) closeSandbox() *cobra.Command {
	command := &cobra.Command{
		Use:               "close SANDBOX",
		Short:             "End the work, and wait for the diff and the checks",
		Long:              "End an open step, and the commands that still run. The exit code is that of `triplane wait`.",
		Example:           `  triplane sandbox close $id && triplane diff $id`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Sandboxes),
		PreRun:            func(*cobra.Command, []string) { c.waits = true },
	}
	noWait := command.Flags().Bool("no-wait", false, "return once the request is stored")
	command.RunE = c.inSandbox(func(ctx context.Context, api *client.Client, id string, _ []string) error {
		if status, err := api.Close(ctx, id); err != nil || *noWait {
			return c.answer(status, err)
		}
		return c.waitFor(ctx, api, id)
	})
	return command
}

func (c *cli) listSandboxes() *cobra.Command {
	return &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List the open jobs and the persistent sandboxes",
		Example: `  triplane sandbox ls`,
		Args:    cobra.NoArgs,
		RunE: c.remote(func(ctx context.Context, api *client.Client, _ []string) error {
			rows, err := openjob.List(ctx, api)
			if err != nil {
				return err
			}
			return tabulate(c, rows, view.Sandboxes)
		}),
	}
}
