package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) history() *cobra.Command {
	command := &cobra.Command{
		Use:   "history ID",
		Short: "Print a job's events",
		Example: `  triplane history $id
  triplane history $id --follow --after 4`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Jobs),
	}
	follow := command.Flags().BoolP("follow", "f", false, "go on until the job ends")
	after := command.Flags().Int("after", 0, "only the events after this `revision`")
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, args []string) error {
		if *after < 0 {
			return invalid("--after cannot be negative")
		}
		if *follow {
			return c.followHistory(ctx, api, args[0], *after)
		}
		log, err := api.History(ctx, args[0])
		if err != nil {
			return err
		}
		log = log[min(*after, len(log)):]
		return c.print(log, func(s *view.Screen) { s.History(log) })
	})
	return command
}

// followHistory prints each event as it comes. With --json, which promises one document, it prints them at the end.
func (c *cli) followHistory(ctx context.Context, api *client.Client, id string, after int) error {
	log, show := []events.Entry{}, view.NewScreen(c.stdout).Chronicle()
	for entry, err := range api.Events(ctx, id, after) {
		if err != nil {
			return err
		}
		if log = append(log, entry); !c.json {
			show(entry)
		}
	}
	return c.print(log, func(*view.Screen) {})
}
