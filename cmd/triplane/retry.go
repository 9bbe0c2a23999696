package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) retry() *cobra.Command {
	command := &cobra.Command{
		Use:   "retry ID [JOB.yaml]",
		Short: "Start a job that ended with nothing promoted again, under the same key",
		Example: `  triplane retry $id
  triplane retry $id job.yaml --input issue_id=77`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: c.arguments(complete.Jobs, complete.Documents),
	}
	inputs := inputFlag(command)
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, args []string) error {
		if len(args) == 1 {
			if len(*inputs) > 0 {
				return invalid("--input goes with a job file")
			}
			return c.submitted(api.Retry(ctx, args[0], nil))
		}
		file, err := c.readJob(args[1], *inputs)
		if err != nil {
			return err
		}
		return c.submitted(c.send(ctx, api, file, func(ctx context.Context, job contract.Job) (events.Status, error) {
			return api.Retry(ctx, args[0], &job)
		}))
	})
	return command
}
