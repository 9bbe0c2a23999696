package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
)

// release is set by the Makefile. `go install` leaves it empty, and records the module's version instead.
var release string

const platform = runtime.GOOS + "/" + runtime.GOARCH

func ownVersion() string {
	if release == "" {
		if info, ok := debug.ReadBuildInfo(); ok {
			return info.Main.Version
		}
	}
	return release
}

func versionLine() string {
	return "triplane " + ownVersion() + ", " + runtime.Version() + ", " + platform
}

func (c *cli) version() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: `  triplane version`,
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return c.print(map[string]string{"version": ownVersion(), "go": runtime.Version(), "platform": platform}, func(s *view.Screen) {
				s.Say(view.Plain, "%s", versionLine())
			})
		},
	}
}
