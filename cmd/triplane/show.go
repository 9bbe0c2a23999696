package main

import (
	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) show() *cobra.Command {
	command := &cobra.Command{
		Use:   "show ID|DIR",
		Short: "Sum up the evidence of a job, or an exported bundle",
		Long:  "Sum up the evidence of a job, or an exported bundle. The exit code is 1 if it does not hold.",
		Example: `  triplane evidence show $id
  triplane evidence show ./bundle --key evidence.pub`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Bundles),
	}
	source := c.bundles(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		summed, err := source.summary(command.Context(), args[0])
		if err != nil {
			return err
		}
		if summed.Lost != nil {
			return summed.Lost
		}
		if summed.Evidence == nil {
			return events.Refuse(events.Conflict, "the job has no sealed evidence yet; see triplane status %s", summed.ID)
		}
		if err := c.print(summed, func(s *view.Screen) { s.Evidence(summed) }); err != nil {
			return err
		}
		return exitOfEvidence(summed)
	}
	return command
}
