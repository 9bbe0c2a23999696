package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func (c *cli) diff() *cobra.Command {
	return &cobra.Command{
		Use:   "diff ID",
		Short: "Print a job's patch",
		Example: `  triplane diff $id
  triplane diff $id > fix.patch`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Jobs),
		RunE: c.remote(func(ctx context.Context, api *client.Client, args []string) error {
			patch, err := readEvidence(ctx, api, args[0], receipt.PatchFile)
			switch {
			case err != nil:
				return err
			case c.json:
				return c.print(withBytes(map[string]string{"digest": events.BlobOf(patch).Digest, "patch": string(patch)}), nil)
			default:
				return view.NewScreen(c.stdout).Patch(patch)
			}
		}),
	}
}

func readEvidence(ctx context.Context, api *client.Client, id, name string) ([]byte, error) {
	file, err := api.Open(ctx, id, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}
