package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/triplane-run/triplane/cmd/triplane/internal/drivers"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/vercelapi"
)

// examinePools checks the token of every pool at Vercel, and the drivers of this machine's own pool. Only for that
// one does it start a sandbox, which Vercel bills.
func examinePools(ctx context.Context, site drivers.Site, own string) (findings []Finding) {
	usable := true
	for _, pool := range site.Config.VercelPools() {
		f := examineAccount(ctx, site.Config, pool)
		switch {
		case f.State != Failed:
		case pool == own:
			usable = false
		default: // this machine may have no part in that pool
			f.State = Warning
		}
		findings = append(findings, f)
	}
	switch {
	case site.Config.Pools[own].Driver != config.VercelDriver:
		return append(findings, examineDrivers(ctx, site, own)...)
	case !usable:
		return findings
	}
	trials, err := tryDrivers(ctx, site, own)
	if err != nil {
		return append(findings, found("sandbox", "", err))
	}
	t := trials[config.VercelDriver]
	ran := fmt.Sprintf("ran a command on %s, in %s, isolation class %s", t.profile.Runtime, site.Config.Pools[own].Region, t.profile.Isolation)
	return append(findings, found("sandbox", strings.Join(append([]string{ran}, view.Shortcomings(t.profile.Describe())...), "\n"), t.err))
}

func examineAccount(ctx context.Context, c *config.Config, pool string) Finding {
	name := "pool " + pool
	account, err := c.VercelAccount(pool)
	if err != nil {
		return found(name, "", err)
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	client := vercelapi.New(account)
	defer client.Close()
	if err := client.Check(ctx); err != nil {
		return found(name, "", err)
	}
	// A token may be good for sandboxes, and not for reading its team.
	detail, stated := "Vercel accepts "+account.String(), cmp.Or(c.Pools[pool].Vercel.Plan, config.DefaultVercelPlan)
	if plan, err := client.Plan(ctx); err == nil && plan != "" && plan != stated {
		return warning(name, fmt.Sprintf("%s\nthe team's plan is %s, and the pool has the limits of %s: set its vercel.plan", detail, plan, stated))
	}
	return found(name, detail, nil)
}
