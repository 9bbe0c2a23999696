package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/explain"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) explain() *cobra.Command {
	command := &cobra.Command{
		Use:   "explain FILE",
		Short: "Say where each part of a job runs, and where its contract is weak",
		Example: `  triplane explain job.yaml
  triplane explain contracts/repository_fix.yaml --config triplane.yaml`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Documents),
	}
	inputs := inputFlag(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		settings, err := c.config()
		if err != nil {
			return err
		}
		_, examined, err := c.examineJob(args[0], *inputs, settings)
		if err != nil {
			return err
		}
		explanation := explain.Job(examined.Job, asSeenBy(examined, *settings))
		return c.print(explanation, func(s *view.Screen) {
			if examined.Ceiling != nil {
				s.Say(view.Plain, "This is the job as it would run%s.", withinCeiling(examined.Ceiling))
				s.Say(view.Plain, "")
			}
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

// asSeenBy leaves out of a config the credentials that a job's ceiling keeps from it.
func asSeenBy(s *events.Submission, settings config.Config) *config.Config {
	if s.Ceiling != nil {
		settings.Credentials = maps.Clone(settings.Credentials)
		maps.DeleteFunc(settings.Credentials, func(name string, _ config.Credential) bool { return !slices.Contains(s.Grants, name) })
	}
	return &settings
}
