package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
)

func (c *cli) whoami() *cobra.Command {
	return &cobra.Command{
		Use:     "whoami",
		Short:   "Say who the server takes you for",
		Example: `  triplane whoami --server https://triplane.example.com`,
		Args:    cobra.NoArgs,
		RunE: c.remote(func(ctx context.Context, api *client.Client, _ []string) error {
			me, err := api.WhoAmI(ctx)
			if err != nil {
				return err
			}
			return c.print(me, func(s *view.Screen) {
				roles := view.Roles(me.Roles)
				if me.Operator {
					roles = "all, in every tenant"
				}
				s.Say(view.Plain, "name     %s", me.Name)
				s.Say(view.Plain, "tenant   %s", me.Tenant)
				s.Say(view.Plain, "roles    %s", roles)
				if me.Token != "" {
					s.Say(view.Plain, "token    %s", me.Token)
				}
				if !me.ExpiresAt.IsZero() {
					s.Say(view.Plain, "expires  %s", view.When(me.ExpiresAt))
				}
			})
		}),
	}
}
