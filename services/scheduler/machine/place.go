package machine

import (
	"fmt"

	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/events"
)

// Survey is a look at what keeps a job from an executor.
type Survey struct {
	Turn int
	// Ticket is the job's in the queue, or zero if it has none.
	Ticket uint64
	// Limit is the tenant's on running jobs, if that is reached.
	Limit int
	// Abandoned is a revision after which a scheduler began to log a claim, and did not finish. Any other
	// entry in its place sees to it that it never will.
	Abandoned int
}

// survey logs where a queued job may go and why it has not, if either has changed.
func (d *decision) survey(s *Survey) {
	if !d.Queued() || s.Turn != d.Turn {
		return
	}
	route, before := d.route(), d.Position
	d.Place = d.place(s, route)
	if route.Reason != events.ReasonRegionDown {
		d.Failover = route.Failover
	}
	switch moved := !same(before.Failover, d.Failover); {
	case moved && d.Failover != nil:
		d.record("failed_over")
	case moved:
		d.record("failed_back")
	case s.Abandoned == d.Revision():
		d.record("claim_abandoned")
	case same(before.Place, d.Place):
	case d.Place == nil:
		d.record("unqueued")
	default:
		d.record("queued")
	}
}

func (d *decision) route() placement.Route {
	return d.fleet.Route(placement.NeedsOf(d.Submission).After(d.Failover))
}

func (d *decision) place(s *Survey, route placement.Route) *events.Place {
	switch {
	case s.Ticket == 0:
		return nil
	case route.Reason != "":
		return &events.Place{Ticket: s.Ticket, Reason: route.Reason, Message: route.Message}
	case s.Limit > 0:
		message := fmt.Sprintf("the tenant %s is at its limit of running jobs, which is %d", d.Tenant, s.Limit)
		return &events.Place{Ticket: s.Ticket, Reason: events.ReasonTenantLimit, Message: message}
	default:
		return &events.Place{Ticket: s.Ticket, Reason: events.ReasonExecutorsBusy, Message: "every executor that could run the job is busy"}
	}
}

// claim gives a queued job to the first executor that asks for it and may have it. A change of region must
// have been logged before, by a survey.
func (d *decision) claim(attempt events.Attempt) {
	route := d.route()
	executor, driver, admitted := route.Admits(attempt)
	if !admitted || !same(route.Failover, d.Failover) {
		return
	}
	attempt.Pool, attempt.Region, attempt.Rates, attempt.Isolation = executor.Pool, executor.Region, executor.Rates, driver.Isolation
	attempt.Epoch, attempt.FailoverFrom = 1, ""
	if d.Attempt != nil {
		attempt.Epoch = d.Attempt.Epoch + 1
	}
	if d.Failover != nil {
		attempt.FailoverFrom = d.Failover.From
	}
	d.entry.Attempt = &attempt
	d.Assignment = &events.Assignment{Executor: attempt.Executor, Epoch: attempt.Epoch}
	d.unseal() // the next seal comes after the assignment, and so covers all of it
	d.record("assigned")
	d.advance()
}

func same[T comparable](a, b *T) bool { return a == b || a != nil && b != nil && *a == *b }
