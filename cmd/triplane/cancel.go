package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) cancel() *cobra.Command {
	command := &cobra.Command{
		Use:   "cancel ID",
		Short: "Stop a job",
		Long:  "Stop a job. This returns once the cancellation is stored; `wait` returns once the job has its receipt.",
		Args:  cobra.ExactArgs(1),
	}
	comment := commentFlag(command)
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, args []string) error {
		return c.answer(api.Cancel(ctx, args[0], events.Cancel{Comment: *comment}))
	})
	return command
}

func commentFlag(command *cobra.Command) *string {
	return command.Flags().StringP("comment", "m", "", "why, for the job's log")
}
