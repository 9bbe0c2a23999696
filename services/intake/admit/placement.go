package admit

import (
	"slices"

	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/pkg/contract"
)

// placement refuses a job that no live executor could hold to its contract. With none alive the job
// queues, and the executor that takes it judges.
func (a *admission) placement(executors []fleet.Profile) {
	if !slices.ContainsFunc(slices.Concat(a.Job.Setup, a.Job.Steps, a.Job.Checks), contract.Step.Sandboxed) {
		return
	}
	for _, profile := range executors {
		if a.problems = profile.Unenforceable(a.Job.Contract.Execution); len(a.problems) == 0 {
			return
		}
	}
}

// regions settles where the job runs.
func (a *admission) regions() {
	e := a.Job.Contract.Execution
	for field, used := range map[string]bool{"requires": len(e.Requires) > 0, "region": e.Region != "", "failover_regions": len(e.FailoverRegions) > 0} {
		if used {
			a.refuse(executionField+field, "this release does not support placement, and refuses a job that asks for it", "")
		}
	}
}
