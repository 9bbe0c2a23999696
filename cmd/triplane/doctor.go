package main

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/doctor"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
)

func (c *cli) doctor() *cobra.Command {
	var pool string
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine can run jobs, and under which drivers",
		Example: `  triplane doctor
  triplane doctor --config triplane.yaml --pool builders`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			findings, err := tidilyGet(command.Context(), func(ctx context.Context) ([]doctor.Finding, error) {
				return doctor.Examine(ctx, c.configPath, c.dataDir, pool), nil
			})
			if err != nil {
				return err
			}
			healthy := !slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.State == doctor.Failed })
			err = c.print(struct {
				OK     bool             `json:"ok"`
				Checks []doctor.Finding `json:"checks"`
			}{healthy, findings}, func(s *view.Screen) {
				for _, f := range findings {
					colour := map[doctor.State]view.Colour{doctor.OK: view.Green, doctor.Warning: view.Yellow, doctor.Failed: view.Red}[f.State]
					first, rest, _ := strings.Cut(f.Detail, "\n")
					s.Say(colour, "%-8s %-15s %s", f.State, f.Name, first)
					for line := range strings.Lines(rest) {
						s.Say(colour, "%24s %s", "", strings.TrimSpace(line))
					}
				}
			})
			if err == nil && !healthy {
				return exitFailed
			}
			return err
		},
	}
	command.Flags().StringVar(&pool, "pool", os.Getenv("TRIPLANE_POOL"), "the `pool` that this machine's executor joins, whose driver must work (TRIPLANE_POOL)")
	return command
}
