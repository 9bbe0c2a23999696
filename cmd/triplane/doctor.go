package main

import (
	"cmp"
	"context"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/cmd/triplane/internal/drivers"
	"github.com/triplane-run/triplane/cmd/triplane/internal/local"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/internal/roots"
)

// finding is one line of the doctor's report.
type finding struct {
	Name string `json:"name"`
	// State is ok, warning or failed.
	State  string `json:"state"`
	Detail string `json:"detail"`
}

func found(name, detail string, err error) finding {
	if err != nil {
		return finding{Name: name, State: "failed", Detail: err.Error()}
	}
	return finding{Name: name, State: "ok", Detail: detail}
}

func warning(name, detail string) finding {
	return finding{Name: name, State: "warning", Detail: detail}
}

func (c *cli) doctor() *cobra.Command {
	var pool string
	command := &cobra.Command{
		Use: "doctor", Short: "Check that this machine can run jobs, and under which drivers", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			findings := c.examine(command.Context(), pool)
			healthy := !slices.ContainsFunc(findings, func(f finding) bool { return f.State == "failed" })
			err := c.print(struct {
				OK     bool      `json:"ok"`
				Checks []finding `json:"checks"`
			}{healthy, findings}, func(s *view.Screen) {
				for _, f := range findings {
					colour := map[string]view.Colour{"ok": view.Green, "warning": view.Yellow, "failed": view.Red}[f.State]
					first, rest, _ := strings.Cut(f.Detail, "\n")
					s.Say(colour, "%-8s %-15s %s", f.State, f.Name, first)
					for line := range strings.Lines(rest) {
						s.Say(colour, "%24s %s", "", strings.TrimSpace(line))
					}
				}
			})
			if err == nil && !healthy {
				return exitFailed
			}
			return err
		},
	}
	command.Flags().StringVar(&pool, "pool", os.Getenv("TRIPLANE_POOL"), "the `pool` that this machine's executor joins, whose driver must work (TRIPLANE_POOL)")
	return command
}

func (c *cli) examine(ctx context.Context, pool string) []finding {
	version, err := exec.CommandContext(ctx, "git", "version").Output()
	findings := []finding{found("git", strings.TrimSpace(string(version)), err)}

	settings, err := c.config()
	if err == nil {
		// With several pools and none named, this machine may be for any of them, or for no executor at all.
		if named, unknown := settings.PoolName(pool); pool != "" || unknown == nil {
			pool, err = named, unknown
		}
	}
	if findings = append(findings, found("config", cmp.Or(c.configPath, "none, and none is needed"), err)); err != nil {
		return findings
	}
	for _, name := range slices.Sorted(maps.Keys(settings.Credentials)) {
		if _, err := settings.Secret(name); err != nil {
			findings = append(findings, warning("credential", err.Error()))
		}
	}
	for _, host := range slices.Sorted(maps.Keys(settings.Images.Registries)) {
		if _, err := roots.TLS(settings.Images.Registries[host].CAFile); err != nil {
			findings = append(findings, warning("registry", host+": "+err.Error()))
		}
	}
	if _, err := roots.TLS(settings.Gateway.ExtraCAFile); err != nil {
		findings = append(findings, warning("gateway", err.Error()))
	}

	data, err := datadir.Locate(c.dataDir)
	if err == nil {
		err = data.Prepare()
	}
	if findings = append(findings, found("data directory", string(data), err)); err != nil {
		return findings
	}
	site := drivers.Site{Data: data, Config: settings}
	return slices.Concat(findings, []finding{examineServer(ctx, site)}, examinePools(ctx, site, pool))
}

func examineServer(ctx context.Context, site drivers.Site) finding {
	info, err := local.Ask(ctx, site.Data)
	if err != nil {
		return found("server", "none is running; a command that needs one starts it", nil)
	}
	running := "running, with the config: " + cmp.Or(info.Config, "none")
	if info.Config == site.Config.Path && info.Drivers != "" && info.Drivers != site.Stamp() {
		return warning("server", running+"\nit found other programs or another kernel for its drivers than there are now: restart it to use these")
	}
	return found("server", running, nil)
}
