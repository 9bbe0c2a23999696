package main

import (
	"context"
	"errors"
	"io"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/mcptools"
	"github.com/triplane-run/triplane/pkg/client"
)

func (c *cli) mcp() *cobra.Command {
	command := &cobra.Command{
		Use:   "mcp",
		Short: "Serve sandboxes and jobs to an agent, by the Model Context Protocol on stdio",
		Long: `Give an agent tools to open a sandbox, work in it and close it, and to submit jobs and read their evidence.
It acts with your token, and no tool approves anything. Without --contract it may write contracts of its own,
which only the operator's policy bounds.`,
		Example: `  triplane mcp --root ~/src/shop --contract repository_fix`,
		Args:    cobra.NoArgs,
		// Stdout is the protocol's, whatever --json says.
		PreRun: func(*cobra.Command, []string) { c.submits, c.json = true, false },
	}
	options := mcptools.Options{Version: ownVersion()}
	command.Flags().StringVar(&options.Root, "root", ".", "the only local `folder` from which the agent's jobs may take files; empty for none")
	command.Flags().StringArrayVar(&options.Contracts, "contract", nil, "let the agent use only the registered contract with this `name`; may be repeated")
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, _ []string) error {
		server, err := mcptools.New(api, options)
		if err != nil {
			return asInput(err)
		}
		ctx = onInterrupt(ctx)
		server.AddReceivingMiddleware(endCallsWith(ctx))
		if err := server.Run(ctx, &mcp.StdioTransport{}); !errors.Is(err, context.Canceled) && !errors.Is(err, io.EOF) {
			return err
		}
		return nil
	})
	return command
}

// endCallsWith cancels the calls in progress when ctx ends. The SDK would wait for them, and a client that has waited
// in vain kills the process, which leaves their temporary files behind.
func endCallsWith(ctx context.Context) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(call context.Context, method string, request mcp.Request) (mcp.Result, error) {
			call, cancel := context.WithCancel(call)
			defer cancel()
			defer context.AfterFunc(ctx, cancel)()
			return next(call, method, request)
		}
	}
}
