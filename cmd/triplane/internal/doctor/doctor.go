// Package doctor finds out whether this machine can run jobs, and under which drivers.
package doctor

import (
	"cmp"
	"context"
	"maps"
	"os/exec"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/cmd/triplane/internal/drivers"
	"github.com/triplane-run/triplane/cmd/triplane/internal/local"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/roots"
)

// State is how a finding bears on running jobs.
type State string

// The states. Only Failed keeps jobs from running.
const (
	OK      State = "ok"
	Warning State = "warning"
	Failed  State = "failed"
)

// Finding is one line of the report.
type Finding struct {
	Name   string `json:"name"`
	State  State  `json:"state"`
	Detail string `json:"detail"`
}

func found(name, detail string, err error) Finding {
	if err != nil {
		return Finding{Name: name, State: Failed, Detail: err.Error()}
	}
	return Finding{Name: name, State: OK, Detail: detail}
}

func warning(name, detail string) Finding {
	return Finding{Name: name, State: Warning, Detail: detail}
}

// Examine tries the config, the data directory and the drivers, as an executor of the pool would. Each name may be empty.
func Examine(ctx context.Context, configPath, dataDir, pool string) []Finding {
	version, err := exec.CommandContext(ctx, "git", "version").Output()
	findings := []Finding{found("git", strings.TrimSpace(string(version)), err)}

	settings, err := config.Load(configPath)
	if err == nil {
		// With several pools and none named, this machine may be for any of them, or for no executor at all.
		if named, unknown := settings.PoolName(pool); pool != "" || unknown == nil {
			pool, err = named, unknown
		}
	}
	if findings = append(findings, found("config", cmp.Or(configPath, "none, and none is needed"), err)); err != nil {
		return findings
	}
	for _, line := range slices.Concat(settings.Warnings, settings.ContractWarnings()).Lines() {
		findings = append(findings, warning("config", line))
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

	data, err := datadir.Locate(dataDir)
	if err == nil {
		err = data.Prepare()
	}
	if findings = append(findings, found("data directory", string(data), err)); err != nil {
		return findings
	}
	site := drivers.Site{Data: data, Config: settings}
	return slices.Concat(findings, []Finding{examineServer(ctx, site)}, examinePools(ctx, site, pool))
}

func examineServer(ctx context.Context, site drivers.Site) Finding {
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
