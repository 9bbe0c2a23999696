package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
)

func (c *cli) status() *cobra.Command {
	return &cobra.Command{
		Use:   "status ID",
		Short: "Show where a job stands",
		Example: `  triplane status $id
  triplane status $id --json`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Jobs),
		RunE: c.remote(func(ctx context.Context, api *client.Client, args []string) error {
			status, err := api.Status(ctx, args[0])
			if err != nil {
				return err
			}
			return c.print(status, func(s *view.Screen) { s.Status(status) })
		}),
	}
}
