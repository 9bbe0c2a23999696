package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/cmd/triplane/internal/host"
)

func (c *cli) serve() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve intake|scheduler|executor|evidence|cleanup|nats",
		Short: "Run one service",
		Long: `Run one service. Start any number of each, in any order, on one data directory.
They meet at that directory's "serve nats", or at nats.url in the config.`,
		ValidArgs: append([]string{"nats"}, host.Services...),
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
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
		// The other services keep the address that they first joined, so a restart takes the same one.
		last := strings.TrimPrefix(h.Data.Noted(datadir.NATSURL), "nats://")
		h.NATSListen = cmp.Or(h.NATSListen, h.Listen, last, "127.0.0.1:0")
		return h.ServeNATS(ctx)
	}
	return command
}
