package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) executors() *cobra.Command {
	command := &cobra.Command{
		Use:   "executors",
		Short: "List the executors, or drain one",
		Example: `  triplane executors
  triplane executors --profiles`,
		Args: cobra.NoArgs,
	}
	profiles := command.Flags().Bool("profiles", false, "also say what each driver can enforce, and why any is absent; --json always does")
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, _ []string) error {
		executors, err := api.Executors(ctx)
		switch {
		case err != nil:
			return err
		case c.json:
			return c.print(executors, nil)
		}
		err = view.Executors(c.stdout, executors)
		if *profiles {
			view.Profiles(c.stdout, executors)
		}
		return err
	})

	var how events.Drain
	drain := &cobra.Command{
		Use:   "drain NAME",
		Short: "Keep new jobs from an executor",
		Long: `Keep new jobs from an executor until it is resumed, also if it restarts.
It finishes the jobs that it holds, and is listed as drained once it holds none.`,
		Example: `  triplane executors drain $name
  triplane executors drain $name --hand-back`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Executors),
		RunE: c.remote(func(ctx context.Context, api *client.Client, args []string) error {
			return c.showExecutor(api.Drain(ctx, args[0], how))
		}),
	}
	drain.Flags().BoolVar(&how.HandBack, "hand-back", false, "stop its running commands, which run again elsewhere")
	command.AddCommand(drain, &cobra.Command{
		Use:               "resume NAME",
		Short:             "Let a drained executor take jobs again",
		Example:           `  triplane executors resume $name`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Executors),
		RunE: c.remote(func(ctx context.Context, api *client.Client, args []string) error {
			return c.showExecutor(api.Resume(ctx, args[0]))
		}),
	})
	return command
}

func (c *cli) showExecutor(e events.Executor, err error) error {
	if err != nil {
		return err
	}
	return c.print(e, func(s *view.Screen) { s.Say(view.Plain, "executor %s: %s", e.Name, e.State) })
}
