package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) list() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List jobs, the latest to change first", Args: cobra.NoArgs}
	state := command.Flags().String("state", "", "only jobs in this `state`")
	limit := command.Flags().Int("limit", 50, "at most this many")
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, _ []string) error {
		if *limit < 1 {
			return invalid("--limit must be at least 1")
		}
		jobs, err := api.List(ctx, client.Filter{State: events.State(*state), Limit: *limit})
		switch {
		case err != nil:
			return err
		case c.json:
			return c.print(jobs, nil)
		default:
			return view.List(c.stdout, jobs)
		}
	})
	return command
}
