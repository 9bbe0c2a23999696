package main

import "github.com/spf13/cobra"

func (c *cli) init() *cobra.Command { return parent("init", "") }
