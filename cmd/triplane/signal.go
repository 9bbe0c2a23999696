package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) signal() *cobra.Command {
	command := &cobra.Command{
		Use:               "signal ID NAME [PAYLOAD]",
		Short:             "End a job's wait_for step, now or when it gets there",
		Long:              "Send a signal. Later steps read its payload, which is JSON, in $TRIPLANE_RESULTS/<step>.json.",
		Example:           `  triplane signal $id prices-ready '{"version": 12}'`,
		Args:              cobra.RangeArgs(2, 3),
		ValidArgsFunction: c.arguments(complete.Unfinished),
	}
	payload := command.Flags().String("payload", "", "the payload as `JSON`, in place of the argument")
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, args []string) error {
		if len(args) == 3 {
			if *payload != "" {
				return invalid("give the payload once")
			}
			*payload = args[2]
		}
		signal := events.Signal{Name: args[1]}
		if *payload != "" {
			text, warnings, err := strictyaml.LenientJSON([]byte(*payload))
			if err != nil {
				return invalid("the payload: %v; for a plain string, write '%q'", err, *payload)
			}
			c.warn(warnings)
			signal.Payload = text
		}
		return c.answer(api.Signal(ctx, args[0], signal))
	})
	return command
}
