package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
)

func (c *cli) contracts() *cobra.Command {
	command := &cobra.Command{
		Use:     "contracts",
		Short:   "List the registered contracts that a job can name",
		Example: `  triplane contracts --config triplane.yaml`,
		Args:    cobra.NoArgs,
	}
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, _ []string) error {
		list, err := api.Contracts(ctx)
		if err != nil {
			return err
		}
		for _, entry := range list {
			if entry.Contract == nil {
				c.screen.Warn(fmt.Sprintf("the contract %s cannot be used: %s", entry.Name, entry.Error))
			}
		}
		return tabulate(c, list, view.Contracts)
	})
	return command
}
