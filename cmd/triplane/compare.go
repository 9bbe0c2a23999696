package main

import (
	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/summary"
)

func (c *cli) compare() *cobra.Command {
	command := &cobra.Command{
		Use:   "compare A B...",
		Short: "Say whether runs are comparable, and set them side by side",
		Long: `Say whether runs had the same inputs, commit, image, network policy, timeout, model and evidence schema, and name each
difference. Then set their outcomes, checks, times, costs and denials side by side.

Each is a job's id, or the folder of an exported bundle. The exit code is 1 if the evidence of one does not hold.`,
		Example: `  triplane compare $first $second
  triplane compare $id ./bundle --key evidence.pub`,
		ValidArgsFunction: c.eachArgument(complete.Bundles),
	}
	source := c.bundles(command)
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if err := summary.CheckRunCount(len(args)); err != nil {
			return err
		}
		runs := make([]*summary.Summary, len(args))
		for i, name := range args {
			if runs[i], err = source.summary(command.Context(), name); err != nil {
				return err
			}
		}
		comparison, err := summary.Compare(runs...)
		if err != nil {
			return err
		}
		if err := c.print(comparison, func(s *view.Screen) { s.Comparison(comparison, args) }); err != nil {
			return err
		}
		return exitOfEvidence(runs...)
	}
	return command
}
