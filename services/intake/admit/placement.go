package admit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// grantRules notes what the job's credentials ask of a driver. A lent secret is judged by the executor that has it.
func (a *admission) grantRules() {
	for _, name := range a.Grants {
		if c, known := a.config.Credentials[name]; known {
			a.GrantRules = append(a.GrantRules, placement.KindsOfGrant(c.Host, c.Paths, c.Rate.Requests > 0)...)
		}
	}
}

// regions settles where the job runs. A name that no pool has is refused, since waiting would not help.
func (a *admission) regions() {
	e := a.Job.Contract.Execution
	if e.Region != "" {
		a.Region = a.region(executionField+"region", e.Region)
	}
	for i, name := range e.FailoverRegions {
		// A dependency may have moved to a region that is listed anyway.
		region := a.region(fmt.Sprintf("%sfailover_regions[%d]", executionField, i), name)
		if region != "" && region != a.Region && !slices.Contains(a.Failover, region) {
			a.Failover = append(a.Failover, region)
		}
	}
}

// region returns the region that a contract's word stands for, or nothing if it refuses the word.
func (a *admission) region(field, name string) string {
	if dependency, near := strings.CutPrefix(name, config.NearPrefix); near {
		region, known := a.config.Dependencies[dependency]
		if !known {
			fix := "name a region, or have the operator list it under dependencies"
			if len(a.config.Dependencies) > 0 {
				fix = strictyaml.Suggest(dependency, slices.Sorted(maps.Keys(a.config.Dependencies)))
			}
			a.refuse(field, "the operator lists no dependency named "+strictyaml.Quote(dependency), fix)
		} else if !slices.Contains(a.config.Regions(), region) {
			a.refuse(field, fmt.Sprintf("%s is in the region %s, where no pool is", dependency, region), "have the operator list one there under pools")
			return ""
		}
		return region
	}
	if regions := a.config.Regions(); !slices.Contains(regions, name) {
		a.refuse(field, "no pool is in the region "+strictyaml.Quote(name), strictyaml.Suggest(name, regions))
		return ""
	}
	return name
}

// Placeable judges an admitted job's placement again, for what has been learnt of its image since. The error is
// contract.Problems.
func Placeable(s *events.Submission, c *config.Config, executors []fleet.Lease) error {
	a := &admission{Submission: *s, config: c}
	a.placement(executors)
	for i, problem := range a.problems {
		if problem.Field == executionField+"image" {
			a.problems[i].Field = ceiling.ImageField(s.Job)
		}
	}
	return a.problems.Err()
}

// placement refuses a job that no pool could run, where the job belongs or in one of its failover regions.
func (a *admission) placement(executors []fleet.Lease) {
	needs := placement.NeedsOf(&a.Submission)
	pools := a.poolsFor(needs, executionField+"requires", needs.AtHomeIn)
	for _, region := range a.Failover {
		a.poolsFor(needs, executionField+"failover_regions", func(other string) bool { return other == region })
	}
	if len(a.problems) == 0 && ceiling.RunsCode(a.Job) {
		a.problems = a.unenforceable(needs.Terms, pools, executors)
	}
}

// poolsFor names the pools of some regions that offer a job's tags, and refuses the job if there is none.
func (a *admission) poolsFor(needs placement.Needs, field string, in func(region string) bool) []string {
	var names, offered []string
	for name, pool := range a.config.AllPools() {
		if in(pool.Region) {
			offered = append(offered, pool.Tags...)
			if len(needs.Lacking(pool.Tags)) == 0 && needs.Takes(name, pool.Region) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	slices.Sort(offered)
	regions := slices.DeleteFunc(a.config.Regions(), func(region string) bool { return !in(region) })
	where := strings.Join(regions, " or ")
	switch lacking := needs.Lacking(offered); {
	case len(names) > 0:
	case len(regions) == 0:
		a.refuse(executionField+"region", "no pool is in a region that the operator's policy allows: "+strings.Join(a.Within, ", "), "ask the operator for one")
	case len(lacking) > 0:
		a.refuse(field, fmt.Sprintf("no pool in %s offers %s", where, strings.Join(lacking, " or ")), strictyaml.Suggest(lacking[0], slices.Compact(offered)))
	default:
		a.refuse(field, fmt.Sprintf("no one pool in %s offers all of %s", where, strings.Join(needs.Tags, ", ")), "require fewer tags")
	}
	return names
}

// unenforceable says why none of the pools can hold a job to its terms. A pool with no live executor may
// yet, so then the job queues, unless the config gives that pool a driver of too weak a class.
func (a *admission) unenforceable(terms placement.Terms, pools []string, executors []fleet.Lease) contract.Problems {
	var live []placement.Executor
	for _, name := range pools {
		before := len(live)
		for _, e := range executors {
			if e.Pool == name {
				live = append(live, e.Placed())
			}
		}
		driver := a.config.AllPools()[name].Driver
		if len(live) == before && (driver == "" || config.ClassOf(driver).AtLeast(terms.Isolation)) {
			return nil
		}
	}
	if len(live) == 0 {
		return contract.Problems{{
			Field:   executionField + "isolation",
			Message: fmt.Sprintf("%s is not available: the config gives a weaker driver to each pool that could run the job (%s)", terms.Isolation, strings.Join(pools, ", ")),
			Fix:     "ask the operator for a pool that has it",
		}}
	}
	return placement.Refusal(terms, live...)
}
