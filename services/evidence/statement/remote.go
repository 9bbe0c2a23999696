package statement

import (
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// blind returns an attempt whose driver could not see what the network refused, if there was one.
func blind(j job.Job) *events.Attempt {
	for _, t := range j.Tenures() {
		if t.Attempt.DenialsUnobserved {
			return t.Attempt
		}
	}
	return nil
}

func unobservable(j job.Job) []contract.Item {
	if blind(j) == nil {
		return nil
	}
	return []contract.Item{contract.DeniedNetworkAttempts}
}

// ofProvider lists what follows from an attempt's having run on someone else's machines.
func (l *riskList) ofProvider(j job.Job, a *events.Attempt) {
	var given []string
	untold := false
	for _, run := range j.Runs {
		switch {
		case run.Epoch != a.Epoch || run.Hit() != nil:
		case run.Remote == nil:
			untold = untold || run.Stage != events.StageResume // a hook's sandbox is told of by its open step
		default:
			given = append(given, run.Remote.Credentials...)
			if run.Remote.Region != a.Region {
				l.add("provider_failover", "%s ran a sandbox in %s, and not in %s", a.Provider, run.Remote.Region, a.Region)
			}
		}
	}
	if given = slices.Compact(slices.Sorted(slices.Values(given))); len(given) > 0 {
		l.add("secrets_at_provider", "%s was given the secrets of these credentials, to add to requests: %s", a.Provider, strings.Join(given, ", "))
	}
	if untold && len(j.Submission.Grants) > len(given) {
		l.add("secrets_at_provider", "%s may have been given the secrets of all of the job's credentials, for a sandbox that was never reported", a.Provider)
	}
}
