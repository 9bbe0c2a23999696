package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/schemas"
)

func (c *cli) schema() *cobra.Command {
	return &cobra.Command{
		Use:   "schema job|contract|config",
		Short: "Print a JSON Schema, from which editors complete and check a file",
		Long: `Print the JSON Schema of a job file, a registered contract or the operator's config. An editor that has
the YAML language server finds it by a first line such as: # yaml-language-server: $schema=./job.schema.json`,
		Example: `  triplane schema job > job.schema.json
  triplane schema config > config.schema.json`,
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		ValidArgs: []string{"job", "contract", "config"},
		RunE: func(_ *cobra.Command, args []string) error {
			c.printed = true
			_, err := io.WriteString(c.stdout, map[string]string{"job": schemas.Job, "contract": schemas.Contract, "config": schemas.Config}[args[0]])
			return err
		},
	}
}
