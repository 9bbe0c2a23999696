package main

import "github.com/spf13/cobra"

func (c *cli) restore() *cobra.Command { return parent("restore", "") }
