package admit

import (
	"cmp"
	"maps"
	"slices"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/contract"
)

// poolSnapshot settles the snapshot that a job has from its pool. A job may move between pools, and must find the
// same files in each, so it is kept to those that start it alike. A pool with no snapshot comes first.
func (a *admission) poolSnapshot(tenant string) {
	if a.Job.SandboxTerms().Snapshot != "" || !ceiling.Sandboxed(a.Job) {
		return
	}
	needs, all := placement.NeedsOf(&a.Submission), a.config.AllPools()
	starting := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if pool := all[name]; needs.AtHomeIn(pool.Region) && len(needs.Lacking(pool.Tags)) == 0 {
			id := pool.SnapshotOf(tenant)
			starting[id] = append(starting[id], name)
		}
	}
	if len(starting) == 0 {
		return
	}
	a.PoolSnapshot = slices.Min(slices.Collect(maps.Keys(starting)))
	if len(starting) > 1 {
		a.Pools = starting[a.PoolSnapshot]
	}
}

// setupExpiry settles how long the job's setup, and the one that it starts from, may be used.
func (a *admission) setupExpiry() {
	if a.Job.SetupCache == nil {
		return
	}
	usual := contract.DefaultSetupExpiry
	if a.ceiling != nil {
		usual = min(usual, a.ceiling.SetupCache)
	}
	a.SetupExpiry = cmp.Or(a.Job.SetupCache.ExpireAfter, usual)
}
