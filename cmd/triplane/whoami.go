package main

import "github.com/spf13/cobra"

func (c *cli) whoami() *cobra.Command { return parent("whoami", "") }
