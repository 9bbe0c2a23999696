package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) image() *cobra.Command {
	command := &cobra.Command{
		Use:     "image",
		Aliases: []string{"images"},
		Short:   "List, pull, import and remove OCI images",
		Example: `  triplane image pull node:24
  triplane image ls`,
		Args: cobra.NoArgs,
		RunE: c.remote(c.listImages),
	}
	command.AddCommand(
		&cobra.Command{
			Use:     "ls",
			Aliases: []string{"list"},
			Short:   "List the imported images, and those that executors hold",
			Example: `  triplane image ls`,
			Args:    cobra.NoArgs,
			RunE:    c.remote(c.listImages),
		},
		c.pullImage(), c.importImage(), c.removeImage(), c.pruneImages(),
	)
	return command
}

func (c *cli) listImages(ctx context.Context, api *client.Client, _ []string) error {
	images, err := api.Images(ctx)
	if err != nil {
		return err
	}
	c.warnOfSilence(images.Caches)
	return tabulate(c, images, view.Images)
}

// warnOfSilence reports whether any executor gave no list.
func (c *cli) warnOfSilence(caches []events.Cache) (silent bool) {
	for _, cache := range caches {
		if cache.Problem != "" {
			silent = true
			c.screen.Warn(cache.Executor + ": " + cache.Problem)
		}
	}
	return silent
}

func (c *cli) pullImage() *cobra.Command {
	var request events.PullRequest
	command := &cobra.Command{
		Use:   "pull IMAGE",
		Short: "Have the executors fetch an image before any job needs it",
		Long: `Have the executors fetch and unpack an image, so that no job waits for that.
It exits 1 if any of them could not.`,
		Example: `  triplane image pull node:24
  triplane image pull python:3.13 --pool builders`,
		Args:   cobra.ExactArgs(1),
		PreRun: func(*cobra.Command, []string) { c.submits = true },
	}
	command.Flags().StringVar(&request.Pool, "pool", "", "only on the executors of the pool with this `name`")
	command.Flags().StringVar(&request.DataClass, "data-class", "", "the `class` whose ceiling allows the image")
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, args []string) error {
		request.Reference = args[0]
		c.screen.Doing("looking up " + request.Reference)
		ends, err := api.PullImage(ctx, request, c.screen.Pulls())
		if c.screen.Doing(""); err == nil {
			err = c.print(ends, func(s *view.Screen) { s.Pulled(request.Reference, ends) })
		}
		if err == nil && slices.ContainsFunc(ends, func(end events.Pulling) bool { return end.Cached == nil }) {
			return exitFailed
		}
		return err
	})
	return command
}

func (c *cli) importImage() *cobra.Command {
	var options client.ImportOptions
	command := &cobra.Command{
		Use:   "import PATH [NAME]",
		Short: "Import an OCI layout or a `docker save` file",
		Long: `Import the images of an OCI layout or a "docker save" file. PATH is a folder, a tar file that
may be compressed with gzip or zstd, or - for standard input. NAME is given to its only image, or
picks out one of several; without it, each keeps its own.

For the tenant's jobs, an imported name comes before the same name in a registry.`,
		Example: `  docker save tools:1 | triplane image import -
  triplane image import ./layout tools:1`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: c.arguments(complete.Files),
	}
	command.Flags().StringVar(&options.DataClass, "data-class", "", "keep it in the store of this data `class`")
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, args []string) error {
		path := args[0]
		if path == "-" {
			path = "/dev/stdin"
		}
		if len(args) > 1 {
			options.Name = args[1]
		}
		options.Progress = func(name string, sent, total int64) {
			c.screen.Doing(fmt.Sprintf("sending %s: %d%% of %s", name, 100*sent/total, view.Bytes(total)))
		}
		c.screen.Doing("reading " + args[0])
		imported, err := api.ImportImages(ctx, path, options)
		c.screen.Doing("")
		return c.showImports("imported", imported, err)
	})
	return command
}

func (c *cli) removeImage() *cobra.Command {
	return &cobra.Command{
		Use:               "rm NAME...",
		Aliases:           []string{"remove"},
		Short:             "Remove imported images; jobs that were accepted still run in them",
		Example:           `  triplane image rm tools:1`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: c.eachArgument(complete.Imports),
		RunE: c.remote(func(ctx context.Context, api *client.Client, names []string) error {
			var all []events.Import
			for _, name := range names {
				removed, err := api.RemoveImage(ctx, name)
				if all = append(all, removed...); err != nil {
					return c.showImports("removed", all, err)
				}
			}
			return c.showImports("removed", all, nil)
		}),
	}
}

// showImports also tells of those that were dealt with before an error.
func (c *cli) showImports(verb string, imports []events.Import, err error) error {
	say := func(s *view.Screen) {
		for _, i := range imports {
			s.Say(view.Plain, "%s %s %s", verb, i.Image.Reference, i.Image.Digest)
		}
	}
	if err != nil {
		say(c.screen)
		return err
	}
	return c.print(imports, say)
}

func (c *cli) pruneImages() *cobra.Command {
	var how events.PruneRequest
	var unusedFor string
	command := &cobra.Command{
		Use:   "prune",
		Short: "Have the executors drop the images that no sandbox is using",
		Long: `Have the executors drop the unpacked images that no sandbox is using. The next job that needs
one fetches it again. Imported images stay imported: "image rm" removes those.`,
		Example: `  triplane image prune --unused-for 7d`,
		Args:    cobra.NoArgs,
	}
	command.Flags().StringVar(&unusedFor, "unused-for", "", "spare those that were used within this `duration`")
	command.Flags().BoolVar(&how.AllTenants, "all-tenants", false, "drop those of every tenant; only the operator may")
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, _ []string) (err error) {
		if command.Flags().Changed("unused-for") {
			if how.UnusedFor, err = contract.ParseDuration(unusedFor); err != nil {
				return invalid("--unused-for: %v", err)
			}
		}
		dropped, err := api.PruneImages(ctx, how)
		if err == nil {
			err = c.print(dropped, func(s *view.Screen) { s.Pruned(dropped) })
		}
		if err == nil && c.warnOfSilence(dropped) {
			return exitFailed
		}
		return err
	})
	return command
}
