package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) cancel() *cobra.Command {
	command := &cobra.Command{
		Use:               "cancel ID",
		Short:             "Stop a job",
		Long:              "Stop a job. This returns once the cancellation is stored; `wait` returns once the job has its receipt.",
		Example:           `  triplane cancel $id -m 'wrong branch'`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Unfinished),
	}
	comment := commentFlag(command)
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, args []string) error {
		return c.answer(api.Cancel(ctx, args[0], events.Cancel{Comment: *comment}))
	})
	return command
}
