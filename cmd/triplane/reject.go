package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) reject() *cobra.Command {
	command := &cobra.Command{
		Use:               "reject ID",
		Short:             "End a job that waits for a review",
		Example:           `  triplane reject $id -m 'it edits the tests'`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Reviews),
	}
	comment := commentFlag(command)
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, args []string) error {
		return c.answer(api.Reject(ctx, args[0], events.Review{Comment: *comment}))
	})
	return command
}
