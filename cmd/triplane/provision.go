package main

import "github.com/spf13/cobra"

func (c *cli) provision() *cobra.Command { return parent("provision", "") }
