package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/cmd/triplane/internal/drivers"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/pkg/contract"
)

// trial is what came of running a command under one driver.
type trial struct {
	profile fleet.Profile
	err     error
}

// examineDrivers reports on the driver that an ordinary job would get, and then on each. Only that one is a must.
func examineDrivers(ctx context.Context, site drivers.Site, pool string) []Finding {
	trials, err := tryDrivers(ctx, site, "")
	if err != nil {
		return []Finding{found("sandbox", "", err)}
	}
	usual := config.NativeDriver
	if only := site.Config.AllPools()[pool].Driver; only != "" {
		usual = only
		if t := trials[only]; t.err != nil {
			err = fmt.Errorf("the pool %s needs the %s driver: %w", pool, only, t.err)
		}
	} else {
		err = trials[usual].err
	}
	p := trials[usual].profile
	findings := []Finding{found("sandbox", fmt.Sprintf("%s, isolation class %s, on %s", p.Driver, p.Isolation, p.Runtime), err)}
	_, gaps := p.Envelope(contract.Resources{})
	for _, gap := range gaps {
		findings = append(findings, warning("limits", gap))
	}
	if err == nil && len(gaps) == 0 {
		findings = append(findings, found("limits", "cpu, memory, processes and disk are enforced", nil))
	}

	for _, name := range config.DriverNames {
		t := trials[name]
		lines := append([]string{"ran a command, on " + t.profile.Runtime}, view.Shortcomings(t.profile.Describe())...)
		f := found("driver "+name, strings.Join(lines, "\n"), t.err)
		if t.err != nil && name != usual {
			f = warning(f.Name, f.Detail+"\n"+neededBy(site.Config, name))
		}
		findings = append(findings, f)
	}
	return findings
}

// neededBy says who would miss a driver.
func neededBy(c *config.Config, driver string) string {
	pools := slices.DeleteFunc(slices.Sorted(maps.Keys(c.Pools)), func(name string) bool { return c.Pools[name].Driver != driver })
	if len(pools) > 0 {
		return "no executor of the pool " + strings.Join(pools, " or ") + " can run here"
	}
	return "only a job that asks for more isolation than namespace can need it"
}

// tryDrivers fails if the machine can have no sandbox at all. With no pool it tries every local driver.
func tryDrivers(ctx context.Context, site drivers.Site, pool string) (map[string]*trial, error) {
	dir, err := os.MkdirTemp(site.Data.Path(datadir.Run), "doctor-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	set, err := site.Open(dir, pool)
	if err != nil {
		return nil, err
	}
	trials := map[string]*trial{}
	for _, absent := range set.Absent {
		trials[absent.Name] = &trial{err: errors.New(absent.Reason)}
	}
	var trying sync.WaitGroup
	for _, driver := range set.Present {
		t := &trial{profile: driver.Profile()}
		trials[t.profile.Driver] = t
		trying.Go(func() { t.err = drivers.Try(ctx, driver) })
	}
	trying.Wait()
	return trials, nil
}
