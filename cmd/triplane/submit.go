package main

import (
	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) submit() *cobra.Command {
	command := &cobra.Command{
		Use:               "submit JOB.yaml",
		Short:             "Start a job, and print its id",
		Example:           `  id=$(triplane submit job.yaml --input issue_id=77)`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Documents),
	}
	inputs := inputFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		c.submits = true
		file, err := c.readJob(args[0], *inputs)
		if err != nil {
			return err
		}
		api, err := c.connect(command.Context())
		if err != nil {
			return err
		}
		return c.submitted(c.send(command.Context(), api, file, api.Submit))
	}
	return command
}

func (c *cli) submitted(status events.Status, err error) error {
	if err != nil {
		return err
	}
	return c.print(status, func(s *view.Screen) { s.Say(view.Plain, "%s", status.ID) })
}
