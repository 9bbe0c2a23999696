package main

import (
	"bytes"
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/internal/pack"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func (c *cli) apply() *cobra.Command {
	return &cobra.Command{
		Use:               "apply ID",
		Short:             "Apply a job's patch to the current folder, all or nothing",
		Example:           `  triplane diff $id && triplane apply $id`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Jobs),
		RunE: c.remote(func(ctx context.Context, api *client.Client, args []string) error {
			status, err := api.Status(ctx, args[0])
			if err != nil {
				return err
			}
			patch, err := readEvidence(ctx, api, status.ID, receipt.PatchFile)
			if err != nil {
				return err
			}
			if status.State != events.Succeeded {
				c.screen.Warn(view.Headline(status))
			}
			if err := tidily(ctx, func(ctx context.Context) error { return pack.Apply(ctx, ".", bytes.NewReader(patch)) }); err != nil {
				return err
			}
			size := *cmp.Or(status.Diff, &events.DiffStat{})
			return c.print(size, func(s *view.Screen) { s.Say(view.Plain, "applied: %s", view.DiffStat(size)) })
		}),
	}
}
