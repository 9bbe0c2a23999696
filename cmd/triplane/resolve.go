package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) resolve() *cobra.Command {
	command := &cobra.Command{Use: "resolve ID --done|--retry", Short: "Settle an action that is held, or whose outcome is unknown", Args: cobra.ExactArgs(1)}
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
