package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/pkg/client"
)

func (c *cli) key() *cobra.Command {
	return &cobra.Command{
		Use: "key", Short: "Print the public key that verifies this deployment's evidence", Args: cobra.NoArgs,
		RunE: c.remote(func(ctx context.Context, api *client.Client, _ []string) error {
			key, err := api.Key(ctx)
			switch {
			case err != nil:
				return err
			case c.json:
				return c.print(map[string]string{"key": string(key)}, nil)
			default:
				_, err = c.stdout.Write(key)
				return err
			}
		}),
	}
}
