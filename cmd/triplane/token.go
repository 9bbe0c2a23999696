package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) token() *cobra.Command {
	command := parent("token", "Make, list and revoke a tenant's API tokens")
	command.Example = `  triplane token create ci --role submit
  triplane token list`
	command.AddCommand(c.tokenCreate(), c.tokenList(), c.tokenRevoke())
	return command
}

func (c *cli) tokenCreate() *cobra.Command {
	command := &cobra.Command{
		Use:   "create HOLDER --role ROLE",
		Short: "Make a token, and print its secret",
		Long: `Make a token for a person or a program, and print its secret. That is never shown again.
Evidence names the holder, and all tokens with one holder count as one caller.`,
		Example: "  triplane token create ci --tenant payments --role submit --expires 90d",
		Args:    cobra.ExactArgs(1),
	}
	roles := command.Flags().StringSlice("role", nil, "a `role`: read, submit, review or admin; may be repeated")
	expires := command.Flags().String("expires", "", "how long it lasts, a `duration` such as 12h or 90d (default: until it is revoked)")
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, args []string) error {
		request := events.TokenRequest{Holder: args[0]}
		for _, role := range *roles {
			request.Roles = append(request.Roles, events.Role(role))
		}
		if command.Flags().Changed("expires") {
			life, _ := contract.ParseDuration(*expires)
			if life == 0 {
				return invalid("--expires %q is not a duration such as 12h or 90d", *expires)
			}
			request.ExpiresIn = &life
		}
		token, err := api.CreateToken(ctx, request)
		if err != nil {
			return err
		}
		return c.print(token, func(s *view.Screen) {
			c.screen.Say(view.Plain, "made the token %s for %s in the tenant %s; its secret is shown only this once", token.ID, token.Holder, token.Tenant)
			s.Say(view.Plain, "%s", token.Secret)
		})
	})
	return command
}

func (c *cli) tokenList() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the tenant's tokens, without their secrets",
		Example: `  triplane token list --tenant payments`,
		Args:    cobra.NoArgs,
		RunE: c.remote(func(ctx context.Context, api *client.Client, _ []string) error {
			tokens, err := api.Tokens(ctx)
			if err != nil {
				return err
			}
			return tabulate(c, tokens, view.Tokens)
		}),
	}
}

func (c *cli) tokenRevoke() *cobra.Command {
	return &cobra.Command{
		Use:               "revoke ID",
		Short:             "End a token at once, and every stream that is open with it",
		Example:           `  triplane token revoke $id --tenant payments`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Tokens),
		RunE: c.remote(func(ctx context.Context, api *client.Client, args []string) error {
			if !events.ValidID(args[0]) { // it may be the secret, which must not go into a URL
				return invalid("that is not a token's id: `triplane token list` shows them, and `triplane whoami` that of the token in use")
			}
			token, err := api.RevokeToken(ctx, args[0])
			if err != nil {
				return err
			}
			return c.print(token, func(s *view.Screen) { s.Say(view.Plain, "the token %s of %s is revoked", token.ID, token.Holder) })
		}),
	}
}
