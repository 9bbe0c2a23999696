package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

func (e *Executor) profiles() (all []placement.Profile) {
	for _, driver := range e.Drivers {
		all = append(all, driver.Profile())
	}
	return all
}

// driverNamed returns nil for one that the executor does not have.
func (e *Executor) driverNamed(name string) sandbox.Driver {
	for _, driver := range e.Drivers {
		if driver.Profile().Driver == name {
			return driver
		}
	}
	return nil
}

// sweepDrivers asks every driver, since a job may have used more than one, and goes on past one that fails.
func (e *Executor) sweepDrivers(ctx context.Context) (err error) {
	for _, driver := range e.Drivers {
		if problem := driver.Sweep(ctx); problem != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", driver.Profile().Driver, problem))
		}
	}
	return err
}

// claim is what the assignment's driver will enforce. It also settles the job's limits.
func (a *assignment) claim() *events.Attempt {
	p := a.Driver.Profile()
	claim := &events.Attempt{
		Executor: a.name, Host: a.host,
		Driver: p.Driver, Isolation: p.Isolation, Runtime: p.Runtime, Platform: p.Platform(), Caveats: p.Caveats, ImageVersion: p.ImageVersion,
		Provider: p.Provider, DenialsUnobserved: !p.Has(events.FeatureDenialReports),
	}
	if image := a.submission.Image; image != nil {
		claim.ImageVersion = image.Digest
	}
	a.resources, claim.Gaps = p.Envelope(a.terms.Resources)
	claim.Resources = a.resources
	if life := a.life(); life < a.terms.SessionTimeout() {
		claim.Caveats = append(slices.Clip(claim.Caveats), fmt.Sprintf("a sandbox lives at most %s, which is less than the contract's default", contract.Duration(life)))
	}
	return claim
}

func (a *assignment) life() time.Duration { return a.Driver.Profile().Life(a.terms) }

// unenforceable is the executor's own judgement, since the scheduler that chose the driver may be of another release.
func (a *assignment) unenforceable() error {
	if a.terms.Image != contract.HostImage && a.submission.Image == nil {
		return failure(events.ReasonUnenforceable, "the job came without the digest of its image %s: upgrade every intake and scheduler", a.terms.Image)
	}
	region := a.Config.AllPools()[a.Pool].Region
	if problems := a.Driver.Profile().Unenforceable(placement.TermsOf(a.submission), region); len(problems) > 0 {
		return failure(events.ReasonUnenforceable, "%v", problems)
	}
	return nil
}
