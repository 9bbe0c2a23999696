package main

import (
	"context"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) token() *cobra.Command {
	command := parent("token", "Make, list and revoke a tenant's API tokens")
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
		Use: "list", Short: "List the tenant's tokens, without their secrets", Args: cobra.NoArgs,
		RunE: c.remote(func(ctx context.Context, api *client.Client, _ []string) error {
			tokens, err := api.Tokens(ctx)
			if err != nil {
				return err
			}
			if c.json {
				return c.print(tokens, nil)
			}
			table := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "ID\tHOLDER\tROLES\tMADE BY\tSTATE")
			for _, t := range tokens {
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", t.ID, t.Holder, roleList(t.Roles), view.Text(t.CreatedBy), view.Text(tokenState(t)))
			}
			return table.Flush()
		}),
	}
}

func (c *cli) tokenRevoke() *cobra.Command {
	return &cobra.Command{
		Use: "revoke ID", Short: "End a token at once, and every stream that is open with it", Args: cobra.ExactArgs(1),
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

func tokenState(t events.Token) string {
	switch {
	case !t.RevokedAt.IsZero():
		return "revoked by " + t.RevokedBy
	case t.Expired(time.Now()):
		return "expired"
	case !t.ExpiresAt.IsZero():
		return "active until " + t.ExpiresAt.Local().Format(time.DateTime)
	default:
		return "active"
	}
}

func roleList(roles []events.Role) string {
	var names []string
	for _, role := range roles {
		names = append(names, string(role))
	}
	return strings.Join(names, ",")
}
