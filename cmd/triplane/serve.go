package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/host"
)

func (c *cli) serve() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve intake|scheduler|executor|evidence|cleanup|nats",
		Short: "Run one service",
		Long: `Run one service. Start any number of each, in any order.
They meet at nats.url in the config, or else at the "serve nats" of their data directory.`,
		Example: `  triplane serve intake --config triplane.yaml --listen 127.0.0.1:7700
  triplane serve executor --config triplane.yaml --pool builders --slots 4`,
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		ValidArgs: append([]string{"nats"}, host.Services...),
	}
	h := hostFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := c.settle(h, command); err != nil {
			return err
		}
		ctx := onInterrupt(command.Context())
		if args[0] != "nats" {
			return h.Watched(ctx, func(ctx context.Context) error { return h.Serve(ctx, args[0]) })
		}
		h.NATSListen, h.Listen = cmp.Or(h.NATSListen, h.Listen), ""
		return h.Watched(ctx, h.ServeNATS)
	}
	return command
}
