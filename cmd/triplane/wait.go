package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
)

func (c *cli) wait() *cobra.Command {
	return &cobra.Command{
		Use:               "wait ID",
		Short:             "Wait until a job ends, or waits for a person",
		Long:              "Wait for a job. The exit code is 0 if it succeeded, 1 if it ended otherwise, and 3 if it waits for a person.",
		Example:           `  triplane wait $id && triplane apply $id`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Jobs),
		PreRun:            func(*cobra.Command, []string) { c.waits = true },
		RunE: c.remote(func(ctx context.Context, api *client.Client, args []string) error {
			return c.waitFor(ctx, api, args[0])
		}),
	}
}

func (c *cli) waitFor(ctx context.Context, api *client.Client, id string) error {
	c.screen.Doing("waiting for " + id)
	status, err := api.Wait(ctx, id)
	c.screen.Doing("")
	if err == nil {
		err = c.print(status, func(s *view.Screen) { s.Status(status) })
	}
	if err != nil {
		return err
	}
	return exitOf(status)
}
