package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) contracts() *cobra.Command {
	command := &cobra.Command{Use: "contracts", Short: "List the registered contracts that a job can name", Args: cobra.NoArgs}
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, _ []string) error {
		list, err := api.Contracts(ctx)
		switch {
		case err != nil:
			return err
		case c.json:
			return c.print(list, nil)
		default:
			return c.tabulateContracts(list)
		}
	})
	return command
}

func (c *cli) tabulateContracts(list []events.Registered) error {
	table := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tSCOPE\tOWNER\tINPUTS\tCARRIES")
	for _, entry := range list {
		if entry.Contract == nil {
			c.screen.Warn(fmt.Sprintf("the contract %s cannot be used: %s", entry.Name, entry.Error))
			continue
		}
		scope := "tenant"
		if entry.Shared {
			scope = "shared"
		}
		cells := []string{entry.Name, scope, entry.Contract.Owner, openInputs(entry.Contract), strings.Join(entry.Carries, ",")}
		for i, cell := range cells {
			cells[i] = view.Text(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// openInputs lists those that a job can give, with brackets round one that it need not.
func openInputs(k *contract.Contract) string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(k.Input)) {
		switch rule := k.Input[name]; {
		case rule.Default != nil:
			names = append(names, "["+name+"]")
		case rule.Fixed == nil:
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}
