package main

import "github.com/spf13/cobra"

func (c *cli) backup() *cobra.Command { return parent("backup", "") }
