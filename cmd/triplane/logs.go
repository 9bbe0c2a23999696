package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) logs() *cobra.Command {
	command := &cobra.Command{
		Use:   "logs ID [STEP]",
		Short: "Print a job's output: its stdout on stdout, its stderr on stderr",
		Example: `  triplane logs -f $id
  triplane logs $id unit`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: c.arguments(complete.Jobs, complete.Steps),
	}
	follow := command.Flags().BoolP("follow", "f", false, "go on until the job ends, or waits for a person")
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, args []string) error {
		status, err := api.Status(ctx, args[0])
		if err != nil {
			return err
		}
		f := &view.Follower{Client: api, Screen: c.screen, Stdout: c.stdout, Stderr: c.stderr}
		if len(args) == 2 {
			f.Only = args[1]
			if !slices.ContainsFunc(slices.Concat(status.Setup, status.Steps, status.Checks), func(s events.StepStatus) bool { return s.Name == f.Only }) {
				return events.Refuse(events.NotFound, "the job has no step named %q", f.Only)
			}
		}
		var stdout, stderr strings.Builder
		if c.json {
			f.Stdout, f.Stderr = &stdout, &stderr
		}
		if *follow {
			_, err = f.Follow(ctx, status.ID)
		} else {
			err = f.Show(ctx, status)
		}
		if err != nil {
			return err
		}
		return c.print(withBytes(map[string]string{"stdout": stdout.String(), "stderr": stderr.String()}), func(*view.Screen) {})
	})
	return command
}
