package explain

import (
	"fmt"
	"slices"

	"github.com/triplane-run/triplane/pkg/contract"
)

func (s subject) drives(a *Answer) {
	for _, d := range s.Contract.Execution.Drives {
		if d.Writes() {
			a.Answer += fmt.Sprintf(" What it writes under %s stays in the drive %s.", d.Path, d.Name)
		} else {
			a.Answer += fmt.Sprintf(" It reads the drive %s, at %s.", d.Name, d.Path)
		}
		a.warn(d.Writes(), "later jobs will read what it leaves in the drive %s, which is not redacted and is in no diff", d.Name)
		a.warn(len(s.Checks) > 0, "the checks can read the drive %s, so whoever writes to it may sway them", d.Name)
	}
}

func (s subject) setupCache(a *Answer) {
	if s.SetupCache == nil {
		return
	}
	a.Answer += fmt.Sprintf(" Setup's result is kept for the tenant's jobs that have the same setup. Of the source, setup sees: %s.", list(s.SetupCache.Files))
	network := s.Contract.Execution.Network
	online := (network.Initial == contract.AllowAll || len(network.Allow) > 0) &&
		slices.ContainsFunc(s.Setup, func(step contract.Step) bool { return step.Network == nil || len(step.Network.Allow) > 0 })
	a.warn(online, "what setup fetches is not fetched again until its result expires, so pin it in a file that setup_cache lists")
}
