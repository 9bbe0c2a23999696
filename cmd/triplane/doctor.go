package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/cmd/triplane/internal/host"
	"github.com/triplane-run/triplane/cmd/triplane/internal/local"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/sandbox"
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

func (c *cli) doctor() *cobra.Command {
	return &cobra.Command{
		Use: "doctor", Short: "Check that this machine can run jobs", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			findings := c.examine(command.Context())
			healthy := !slices.ContainsFunc(findings, func(f finding) bool { return f.State == "failed" })
			err := c.print(struct {
				OK     bool      `json:"ok"`
				Checks []finding `json:"checks"`
			}{healthy, findings}, func(s *view.Screen) {
				for _, f := range findings {
					colour := map[string]view.Colour{"ok": view.Green, "warning": view.Yellow, "failed": view.Red}[f.State]
					s.Say(colour, "%-8s %-15s %s", f.State, f.Name, strings.ReplaceAll(f.Detail, "\n", "; "))
				}
			})
			if err == nil && !healthy {
				return exitFailed
			}
			return err
		},
	}
}

func (c *cli) examine(ctx context.Context) []finding {
	version, err := exec.CommandContext(ctx, "git", "version").Output()
	findings := []finding{found("git", strings.TrimSpace(string(version)), err)}

	settings, err := c.config()
	if findings = append(findings, found("config", cmp.Or(c.configPath, "none, and none is needed"), err)); err != nil {
		return findings
	}
	for _, name := range slices.Sorted(maps.Keys(settings.Credentials)) {
		if _, err := settings.Secret(name); err != nil {
			findings = append(findings, finding{Name: "credential", State: "warning", Detail: err.Error()})
		}
	}

	data, err := datadir.Locate(c.dataDir)
	if err == nil {
		err = data.Prepare()
	}
	if findings = append(findings, found("data directory", string(data), err)); err != nil {
		return findings
	}
	server := "none is running; a command that needs one starts it"
	if info, err := local.Ask(ctx, data); err == nil {
		server = "running, with the config: " + cmp.Or(info.Config, "none")
	}
	findings = append(findings, found("server", server, nil))

	profile, err := trySandbox(ctx, data, settings)
	findings = append(findings, found("sandbox", fmt.Sprintf("%s, isolation class %s, on %s", profile.Driver, profile.Isolation, profile.Runtime), err))
	_, gaps := profile.Envelope(contract.Resources{})
	for _, gap := range gaps {
		findings = append(findings, finding{Name: "limits", State: "warning", Detail: gap})
	}
	if err == nil && len(gaps) == 0 {
		findings = append(findings, found("limits", "cpu, memory, processes and disk are enforced", nil))
	}
	return findings
}

// trySandbox really runs a command in one.
func trySandbox(ctx context.Context, data datadir.Dir, settings *config.Config) (fleet.Profile, error) {
	dir, err := os.MkdirTemp(data.Path(datadir.Run), "doctor-")
	if err != nil {
		return fleet.Profile{}, err
	}
	defer os.RemoveAll(dir)
	driver, err := host.Driver(dir, data, settings)
	if err != nil {
		return fleet.Profile{}, err
	}
	resources, _ := driver.Profile().Envelope(contract.Resources{})
	box, err := driver.Create(ctx, sandbox.Spec{
		Name: "doctor", Resources: resources, HeldUntil: func() time.Time { return time.Now().Add(time.Minute) },
	})
	if err != nil {
		return driver.Profile(), err
	}
	var said strings.Builder
	result, err := box.Run(ctx, sandbox.Command{Argv: []string{"sh", "-c", "true"}, Dir: "/", Stdout: io.Discard, Stderr: &said})
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("sh exited with %d: %s", result.ExitCode, said.String())
	}
	return driver.Profile(), errors.Join(err, box.Destroy(ctx))
}
