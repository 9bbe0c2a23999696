package main

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
)

func (c *cli) deadLetters() *cobra.Command {
	command := parent("dead-letters", "List and replay messages that no service could handle")
	command.Example = `  triplane dead-letters list
  triplane dead-letters replay 12`
	command.AddCommand(&cobra.Command{
		Use:     "list",
		Short:   "List dead letters",
		Example: `  triplane dead-letters list --json`,
		Args:    cobra.NoArgs,
		RunE: c.remote(func(ctx context.Context, api *client.Client, _ []string) error {
			letters, err := api.DeadLetters(ctx)
			if err != nil {
				return err
			}
			return c.print(letters, func(s *view.Screen) {
				for _, l := range letters {
					cause, _, _ := strings.Cut(l.Error, "\n")
					s.Say(view.Plain, "%d  %s  %s  %s", l.ID, view.When(l.Time), l.Subject, cause)
				}
			})
		}),
	}, &cobra.Command{
		Use:               "replay NUMBER",
		Short:             "Deliver a dead letter again",
		Example:           `  triplane dead-letters replay 12`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.DeadLetters),
		RunE: c.remote(func(ctx context.Context, api *client.Client, args []string) error {
			id, err := strconv.ParseUint(args[0], 10, 64)
			if err != nil {
				return invalid("%q is not the number of a dead letter", args[0])
			}
			if err := api.Replay(ctx, id); err != nil {
				return err
			}
			return c.print(map[string]uint64{"replayed": id}, func(s *view.Screen) { s.Say(view.Plain, "replayed %d", id) })
		}),
	})
	return command
}
