package machine_test

import (
	"cmp"
	"slices"

	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

var (
	regions = []string{"eu", "us", "ap"}
	native  = placement.Profile{Driver: "native", Isolation: contract.Namespace, Capabilities: events.Capabilities{
		Features:     []events.Feature{events.FeatureDrives, events.FeatureHostImage, events.FeatureSnapshots, events.FeatureDenialReports},
		NetworkModes: []events.NetworkMode{events.NetworkNone, events.NetworkAllowList},
	}}
	rates = &events.Rates{Currency: "EUR", SandboxHour: 1}
)

func submissionOf(spec contract.Job) *events.Submission {
	terms := spec.Contract.Execution
	return &events.Submission{Job: spec, Actions: actions, Region: terms.Region, Failover: terms.FailoverRegions}
}

func executorIn(region, name string) placement.Executor {
	return placement.Executor{Name: name, Pool: region, Region: region, Tags: []string{"gpu"}, Drivers: []placement.Profile{native}, Rates: rates}
}

// fleet has an executor in each region that is neither down nor silent, and the one that a command is about.
func (s *script) fleet(c command) placement.Fleet {
	f := placement.Fleet{Down: s.down}
	for _, region := range regions {
		if !slices.Contains(s.down, region) && !slices.Contains(c.list("silent"), region) {
			f.Executors = append(f.Executors, executorIn(region, region+"1"))
		}
	}
	if c.verb == "claim" && !c.has("unknown") {
		f.Executors = append(f.Executors, executorIn(cmp.Or(c.options["in"], cmp.Or(s.Failover, &events.Failover{}).To, regions[0]), cmp.Or(c.object, "e1")))
	}
	for i := range f.Executors {
		if f.Executors[i].Draining = c.has("draining"); c.has("tags") {
			f.Executors[i].Tags = c.list("tags")
		}
	}
	return f
}

func (s *script) survey(c command) *machine.Survey {
	survey := &machine.Survey{Turn: c.number("turn", s.Turn), Ticket: uint64(s.Revision()), Limit: c.number("limit", 0)}
	if s.Place != nil {
		survey.Ticket = s.Place.Ticket
	}
	if c.has("lost") {
		survey.Ticket = 0
	}
	if c.has("abandoned") {
		survey.Abandoned = s.Revision()
	}
	return survey
}
