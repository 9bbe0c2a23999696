package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
)

func (c *cli) history() *cobra.Command {
	return &cobra.Command{
		Use: "history ID", Short: "Print a job's events", Args: cobra.ExactArgs(1),
		RunE: c.remote(func(ctx context.Context, api *client.Client, args []string) error {
			log, err := api.History(ctx, args[0])
			if err != nil {
				return err
			}
			return c.print(log, func(s *view.Screen) { s.History(log) })
		}),
	}
}
