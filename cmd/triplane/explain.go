package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/explain"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
)

func (c *cli) explain() *cobra.Command {
	command := &cobra.Command{Use: "explain FILE", Short: "Say where each part of a job runs, and where its contract is weak", Args: cobra.ExactArgs(1)}
	inputs := inputFlag(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		settings, err := c.config()
		if err != nil {
			return err
		}
		_, job, err := c.examineJob(args[0], *inputs, settings)
		if err != nil {
			return err
		}
		explanation := explain.Job(job, settings)
		return c.print(explanation, func(s *view.Screen) {
			s.Say(view.Bold, "Where each part runs")
			for _, part := range explanation.Parts {
				s.Say(view.Plain, "  %-10s %-20s %.100s", part.Plane, part.Name, strings.Join(strings.Fields(part.What), " "))
			}
			for i, answer := range explanation.Checklist {
				s.Say(view.Plain, "")
				s.Say(view.Bold, "%2d. %s", i+1, answer.Question)
				s.Say(view.Plain, "    %s", answer.Answer)
				for _, warning := range answer.Warnings {
					s.Say(view.Yellow, "    warning: %s", warning)
				}
			}
		})
	}
	return command
}
