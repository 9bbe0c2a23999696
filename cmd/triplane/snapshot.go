package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) snapshot() *cobra.Command {
	command := &cobra.Command{
		Use:     "snapshot",
		Aliases: []string{"snapshots"},
		Short:   "List and remove the snapshots of persistent sandboxes",
		Example: `  triplane snapshot ls alice-shop`,
		Args:    cobra.NoArgs,
		RunE:    c.remote(c.listSnapshots),
	}
	command.AddCommand(
		&cobra.Command{
			Use:     "ls [KEY]",
			Aliases: []string{"list"},
			Short:   "List the snapshots of one sandbox or of all, newest first",
			Example: `  triplane snapshot ls
  triplane snapshot ls alice-shop`,
			Args:              cobra.MaximumNArgs(1),
			ValidArgsFunction: c.arguments(complete.SandboxKeys),
			RunE:              c.remote(c.listSnapshots),
		},
		&cobra.Command{
			Use:               "rm ID...",
			Aliases:           []string{"remove"},
			Short:             "Remove snapshots; a sandbox without its newest cannot be resumed",
			Example:           `  triplane snapshot rm $snapshot`,
			Args:              cobra.MinimumNArgs(1),
			ValidArgsFunction: c.eachArgument(complete.Snapshots),
			RunE:              c.remote(c.removeSnapshots),
		},
	)
	return command
}

func (c *cli) listSnapshots(ctx context.Context, api *client.Client, args []string) error {
	var key string
	if len(args) > 0 {
		key = args[0]
	}
	snapshots, err := api.Snapshots(ctx, key)
	if err != nil {
		return err
	}
	return tabulate(c, snapshots, view.Snapshots)
}

// removeSnapshots also tells of those that were removed before an error.
func (c *cli) removeSnapshots(ctx context.Context, api *client.Client, ids []string) error {
	var removed []events.Snapshot
	say := func(s *view.Screen) {
		for _, snapshot := range removed {
			s.Say(view.Plain, "removed %s of the sandbox %s", snapshot.ID, snapshot.Sandbox)
		}
	}
	for _, id := range ids {
		snapshot, err := api.RemoveSnapshot(ctx, id)
		if err != nil {
			say(c.screen)
			return err
		}
		removed = append(removed, snapshot)
	}
	return c.print(removed, say)
}
