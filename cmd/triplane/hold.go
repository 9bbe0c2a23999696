package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) hold() *cobra.Command {
	return c.changeHold("hold ID --reason TEXT", "Keep a job's evidence, whatever its date, until it is released",
		"  triplane evidence hold $id --reason 'audit of 2026'", (*client.Client).Hold)
}

func (c *cli) release() *cobra.Command {
	return c.changeHold("release ID", "End the hold on a job's evidence", "  triplane evidence release $id", (*client.Client).Release)
}

func (c *cli) changeHold(use, short, example string, change func(*client.Client, context.Context, string, events.Hold) (events.Custody, error)) *cobra.Command {
	command := &cobra.Command{
		Use:               use,
		Short:             short,
		Example:           example,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Jobs),
	}
	reason := command.Flags().String("reason", "", "why, for the record")
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, args []string) error {
		record, err := change(api, ctx, args[0], events.Hold{Reason: *reason})
		if err != nil {
			return err
		}
		return c.print(record, func(s *view.Screen) { sayCustody(s, record) })
	})
	return command
}

func (c *cli) holds() *cobra.Command {
	return &cobra.Command{
		Use:   "holds [ID]",
		Short: "List the holds in force, or each hold, release and expiry of one job",
		Example: `  triplane evidence holds
  triplane evidence holds $id`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: c.arguments(complete.Jobs),
		RunE: c.remote(func(ctx context.Context, api *client.Client, args []string) (err error) {
			var records []events.Custody
			if len(args) == 0 {
				records, err = api.Holds(ctx)
			} else {
				records, err = api.Custody(ctx, args[0])
			}
			if err != nil {
				return err
			}
			return c.print(records, func(s *view.Screen) {
				for _, record := range records {
					sayCustody(s, record)
				}
			})
		}),
	}
}

func sayCustody(s *view.Screen, r events.Custody) {
	note := strings.TrimSpace(r.By + "  " + strings.Join(strings.Fields(r.Reason), " "))
	s.Say(view.Plain, "%s  %-8s  %s  %s", r.Job, r.Event, view.When(r.Time), note)
}
