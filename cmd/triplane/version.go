package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
)

// release is set by the Makefile. `go install` leaves it empty, and records the module's version instead.
var release string

func ownVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}

func (c *cli) version() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: `  triplane version`,
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			version, platform := ownVersion(), runtime.GOOS+"/"+runtime.GOARCH
			return c.print(map[string]string{"version": version, "go": runtime.Version(), "platform": platform}, func(s *view.Screen) {
				s.Say(view.Plain, "triplane %s, %s, %s", version, runtime.Version(), platform)
			})
		},
	}
}
