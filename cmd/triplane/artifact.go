package main

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func (c *cli) artifact() *cobra.Command {
	command := &cobra.Command{
		Use:   "artifact ID [PATH]",
		Short: "Print one of a job's artifacts, or list them",
		Example: `  triplane artifact $id
  triplane artifact $id report/index.html -o index.html`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: c.arguments(complete.Jobs, complete.Artifacts),
	}
	output := command.Flags().StringP("output", "o", "", "write it to this `file` instead")
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, args []string) error {
		if len(args) == 1 {
			return c.listArtifacts(ctx, api, args[0])
		}
		if c.json && *output == "" {
			return invalid("an artifact is bytes: with --json, give --output")
		}
		artifact, err := api.Open(ctx, args[0], receipt.ArtifactsDir+path.Clean(args[1]))
		if err != nil {
			return err
		}
		defer artifact.Close()
		if *output == "" {
			_, err = io.Copy(c.stdout, artifact)
			return err
		}
		file, err := os.Create(*output)
		if err != nil {
			return asInput(err)
		}
		_, err = io.Copy(file, artifact)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
		return c.print(map[string]string{"file": *output}, func(*view.Screen) {})
	})
	return command
}

func (c *cli) listArtifacts(ctx context.Context, api *client.Client, id string) error {
	envelope, err := readEvidence(ctx, api, id, receipt.RunFile)
	if err != nil {
		return err
	}
	run, err := receipt.Peek[receipt.Run](envelope)
	if err != nil {
		return err
	}
	artifacts := map[string]events.Blob{}
	maps.Copy(artifacts, run.Predicate.Artifacts)
	return c.print(artifacts, func(s *view.Screen) {
		for _, name := range slices.Sorted(maps.Keys(artifacts)) {
			s.Say(view.Plain, "%10d  %s", artifacts[name].Size, name)
		}
	})
}
