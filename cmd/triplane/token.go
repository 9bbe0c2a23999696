package main

import "github.com/spf13/cobra"

func (c *cli) token() *cobra.Command { return parent("token", "") }
