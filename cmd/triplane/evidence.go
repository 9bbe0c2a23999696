package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
)

func (c *cli) evidence() *cobra.Command {
	command := parent("evidence", "Work with a job's evidence")
	command.Example = `  triplane evidence show $id
  triplane evidence export $id ./bundle`
	command.AddCommand(&cobra.Command{
		Use:               "export ID DIR",
		Short:             "Write a job's evidence bundle into a new folder",
		Example:           `  triplane evidence export $id ./bundle`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: c.arguments(complete.Jobs, complete.Folders),
		RunE: c.remote(func(ctx context.Context, api *client.Client, args []string) error {
			err := tidily(ctx, func(ctx context.Context) error { return api.Export(ctx, args[0], args[1]) })
			if errors.Is(err, client.ErrNotEmpty) {
				return asInput(err)
			}
			if err != nil {
				return err
			}
			return c.print(map[string]string{"id": args[0], "dir": args[1]}, func(s *view.Screen) {
				s.Say(view.Plain, "exported the evidence of %s to %s", args[0], args[1])
			})
		}),
	}, c.show(), c.report(), c.hold(), c.release(), c.holds())
	return command
}
