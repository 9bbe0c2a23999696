package main

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/cmd/triplane/internal/local"
	"github.com/triplane-run/triplane/pkg/client"
)

// arguments completes each argument from the source in its place.
func (c *cli) arguments(sources ...complete.Source) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) >= len(sources) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return c.eachArgument(sources[len(args)])(command, args, typed)
	}
}

// eachArgument completes any number of arguments, or a flag's value, from one source.
func (c *cli) eachArgument(source complete.Source) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return source(command.Context(), complete.Line{Args: args, Typed: typed, Server: c.running})
	}
}

// running is connect for a press of Tab, which must not start a server or make a data directory.
func (c *cli) running() (*client.Client, error) {
	if c.server != "" {
		return c.deployment()
	}
	data, err := datadir.Locate(c.dataDir)
	api := local.Running(data)
	api.Tenant = c.tenant
	return api, err
}

// completeFlags gives every flag its source, once it is a shell that asks.
func (c *cli) completeFlags(asked *cobra.Command, _ []string) (err error) {
	if asked.Name() != cobra.ShellCompRequestCmd {
		return nil
	}
	walk(asked.Root(), func(command *cobra.Command) {
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if source := complete.Flag(flag); source != nil {
				err = errors.Join(err, command.RegisterFlagCompletionFunc(flag.Name, c.eachArgument(source)))
			}
		})
	})
	return err
}

// walk visits a command and all below it.
func walk(command *cobra.Command, visit func(*cobra.Command)) {
	visit(command)
	for _, sub := range command.Commands() {
		walk(sub, visit)
	}
}
