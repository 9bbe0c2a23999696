package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) rerun() *cobra.Command {
	return &cobra.Command{
		Use:               "rerun ID CHECK",
		Short:             "Run one check again, which seals new evidence",
		Example:           `  triplane rerun $id unit`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: c.arguments(complete.Unfinished, complete.Checks),
		RunE: c.remote(func(ctx context.Context, api *client.Client, args []string) error {
			return c.answer(api.Rerun(ctx, args[0], events.Rerun{Check: args[1]}))
		}),
	}
}
