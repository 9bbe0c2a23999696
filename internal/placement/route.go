package placement

import (
	"fmt"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/events"
)

// Executor is a live executor whose pool the scheduler knows.
type Executor struct {
	// Name is that of the process.
	Name         string
	Pool, Region string
	Tags         []string
	// Drivers has the weakest class first.
	Drivers []Profile
	Absent  []events.AbsentDriver
	Rates   *events.Rates
	// Draining is set if it is drained or shutting down.
	Draining bool
}

// Fleet is what a scheduler knows of executors at one moment.
type Fleet struct {
	Executors []Executor
	// Down lists the regions that have had no live executor for so long that their jobs may leave.
	Down []string
}

// Route is where a job can go now.
type Route struct {
	// Failover is set if that is not the job's own region.
	Failover *events.Failover
	// Executors may take the job, once they have a free slot. Each has only those of its drivers that suit it.
	Executors []Executor
	// Reason and Message say why there are none.
	Reason  events.Reason
	Message string
}

// Route finds the executors for a job: those of its own region or, only while that is down, those of the
// first of its failover regions that can run it. How busy they are plays no part.
func (f Fleet) Route(n Needs) Route {
	if !f.DownFor(n, n.Region) {
		return f.among(n, n.AtHomeIn, home(n))
	}
	why := []string{fmt.Sprintf("the region %s is down", n.Region)}
	for _, region := range n.Failover {
		if f.DownFor(n, region) {
			why = append(why, region+" is down too")
			continue
		}
		r := f.among(n, func(other string) bool { return other == region && n.allows(region) }, " in "+region)
		if len(r.Executors) > 0 {
			r.Failover = &events.Failover{From: n.Region, To: region}
			return r
		}
		why = append(why, r.Message)
		if r.Reason == events.ReasonNoExecutor {
			break // it is not down yet, and may be back before it is
		}
	}
	if len(n.Failover) == 0 {
		why = append(why, "the contract lists no failover_regions")
	}
	return Route{Reason: events.ReasonRegionDown, Message: strings.Join(why, "; ")}
}

// DownFor reports whether a job is to pass a region by. One that it has passed already stays down for it until
// an executor is heard there, although a pause of NATS makes everyone else measure the silence anew.
func (f Fleet) DownFor(n Needs, region string) bool {
	order := append([]string{n.Region}, n.Failover...)
	passed := n.away != "" && slices.Index(order, region) < slices.Index(order, n.away)
	return slices.Contains(f.Down, region) || passed && f.Silent(region)
}

// Silent reports whether a region has no executor, whether or not it is down.
func (f Fleet) Silent(region string) bool {
	return !slices.ContainsFunc(f.Executors, func(e Executor) bool { return e.Region == region })
}

func home(n Needs) string {
	switch {
	case n.Region != "":
		return " in " + n.Region
	case len(n.Within) > 0:
		return " in " + strings.Join(n.Within, " or ")
	default:
		return ""
	}
}

// among narrows the executors of some regions down, and names the step that left none.
func (f Fleet) among(n Needs, in func(region string) bool, where string) Route {
	none := func(reason events.Reason, format string, args ...any) Route {
		return Route{Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
	present := only(f.Executors, func(e Executor) bool { return in(e.Region) && n.Takes(e.Pool, e.Region) })
	if len(present) == 0 {
		return none(events.ReasonNoExecutor, "no executor is running%s", where)
	}
	tagged := only(present, func(e Executor) bool { return len(n.Lacking(e.Tags)) == 0 })
	if len(tagged) == 0 {
		return none(events.ReasonNoMatchingExecutor, "no executor that is running%s offers %s", where, strings.Join(n.Tags, " and "))
	}
	var able []Executor
	for _, e := range tagged {
		e.Drivers = only(e.Drivers, func(p Profile) bool { return len(p.Unenforceable(n.Terms, e.Region)) == 0 })
		if len(e.Drivers) > 0 {
			able = append(able, e)
		}
	}
	if len(able) == 0 {
		return none(events.ReasonNoMatchingExecutor, "no executor that is running%s can enforce the contract: %s", where, shortfall(n.Terms, tagged))
	}
	taking := only(able, func(e Executor) bool { return !e.Draining })
	if len(taking) == 0 {
		return none(events.ReasonExecutorsDraining, "every executor%s that could run the job is draining", where)
	}
	return Route{Executors: taking}
}

// shortfall is each executor's refusal, in an order that does not change with that of the leases.
func shortfall(t Terms, executors []Executor) string {
	var gaps []string
	for _, e := range executors {
		for _, problem := range Refusal(t, e) {
			gap := strings.TrimPrefix(problem.Field, plane) + ": " + problem.Message
			if problem.Fix != "" {
				gap += " (" + problem.Fix + ")"
			}
			gaps = append(gaps, gap)
		}
	}
	slices.Sort(gaps)
	return strings.Join(slices.Compact(gaps), "; ")
}

func only[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(v T) bool { return !keep(v) })
}

// Admits returns the executor behind a claim, and the driver that it means to use, if both are on the route.
func (r Route) Admits(claim events.Attempt) (Executor, Profile, bool) {
	for _, e := range r.Executors {
		for _, driver := range e.Drivers {
			if e.Name == claim.Executor && driver.Driver == claim.Driver {
				return e, driver, true
			}
		}
	}
	return Executor{}, Profile{}, false
}
