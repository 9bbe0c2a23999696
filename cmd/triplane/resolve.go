package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) resolve() *cobra.Command {
	command := &cobra.Command{
		Use:   "resolve ID --done|--retry",
		Short: "Settle an action that is held, or whose outcome is unknown",
		Example: `  triplane resolve $id --done -m 'the import is there'
  triplane resolve $id --retry`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Unresolved),
	}
	comment := commentFlag(command)
	done := command.Flags().Bool("done", false, "the write took place")
	retry := command.Flags().Bool("retry", false, "it did not: send it again")
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, args []string) error {
		if *done == *retry {
			return invalid("give --done or --retry")
		}
		status, err := api.Status(ctx, args[0])
		if err != nil {
			return err
		}
		return c.answer(api.Resolve(ctx, args[0], events.Resolution{Done: *done, Turn: turnOf(status), Comment: *comment}))
	})
	return command
}
