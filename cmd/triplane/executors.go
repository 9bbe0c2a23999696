package main

import "github.com/spf13/cobra"

func (c *cli) executors() *cobra.Command { return parent("executors", "") }
