package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/host"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
)

func (c *cli) provision() *cobra.Command {
	command := &cobra.Command{
		Use:   "provision",
		Short: "Make the streams on NATS, or bring them up to date",
		Long: `Make the streams of the services and of the config's tenants, with nats.replicas copies of each.
Run it after init and after an upgrade. It waits for NATS, and running it again does no harm.
"up", and a "serve nats" that is not in a cluster, do this by themselves.`,
		Example: `  triplane provision --config team/triplane.yaml`,
		Args:    cobra.NoArgs,
	}
	patience := command.Flags().Duration("timeout", 5*time.Minute, "how long to wait for NATS")
	command.Flags().String("log-level", "info", "debug, info, warn or error")
	command.RunE = func(command *cobra.Command, _ []string) error {
		h := &host.Host{}
		if err := c.settle(h, command); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(command.Context(), *patience)
		defer cancel()
		if err := h.Provision(ctx); err != nil {
			if ctx.Err() != nil {
				return fmt.Errorf("gave up after %s: %w", *patience, err)
			}
			return err
		}
		return c.print(map[string]bool{"provisioned": true}, func(s *view.Screen) { s.Say(view.Plain, "the streams are up to date") })
	}
	return command
}
