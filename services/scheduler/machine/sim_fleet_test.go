package machine_test

import (
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

const downAfter = 15 * time.Second

// mayLose may kill all the executors of a region, and start new ones a while later.
func (w *world) mayLose(region string) {
	if !w.fault(3) {
		return
	}
	w.after(w.upTo(10*time.Second), func() {
		w.note("%s is lost", region)
		w.downSince[region] = w.now
		w.executors = slices.DeleteFunc(w.executors, func(e *executor) bool {
			if e.region == region {
				e.dead, e.silent = true, w.now
			}
			return e.dead
		})
		w.after(w.upTo(time.Minute), func() {
			w.note("%s is back", region)
			delete(w.downSince, region)
			w.executors = append(w.executors, w.newExecutor(region))
		})
	})
}

func (w *world) fleet() placement.Fleet {
	var f placement.Fleet
	for _, e := range w.executors {
		if w.leaseOf(e.name).After(w.now) {
			f.Executors = append(f.Executors, executorIn(e.region, e.name))
		}
	}
	for _, region := range regions {
		if since, lost := w.downSince[region]; lost && w.now.Sub(since) >= downAfter {
			f.Down = append(f.Down, region)
		}
	}
	return f
}

// observe is what a scheduler puts to the core for an event: first a survey, if the event needs one.
func (w *world) observe(j job.Job, event machine.Event, surveyed bool) machine.Event {
	if !j.Queued() {
		return event
	}
	if !surveyed && (event.Tick != nil && j.Place != nil || event.Report != nil && event.Report.Claim != nil && len(j.Submission.Failover) > 0) {
		event = machine.Event{Time: event.Time, Survey: &machine.Survey{Turn: j.Turn}}
	}
	if event.Survey != nil && j.Place != nil && w.tickets[j.Place.Ticket] {
		event.Survey = &machine.Survey{Turn: event.Survey.Turn, Ticket: j.Place.Ticket}
	}
	event.Fleet = w.fleet()
	return event
}

// arrive is a dispatcher with a new job: it makes an offer at once, or gives the job a ticket.
func (w *world) arrive(item work.Item) {
	if !w.log.Queued() || w.log.Turn != item.Turn || w.log.Place != nil || w.chance(0.7) && w.offer(item) {
		return
	}
	w.names++
	ticket := uint64(w.names)
	w.tickets[ticket] = true
	w.store(message{event: machine.Event{Survey: &machine.Survey{Turn: item.Turn, Ticket: ticket}}})

	var round func()
	round = func() {
		if !w.log.Queued() || w.log.Turn != item.Turn || w.fault(0.5) {
			delete(w.tickets, ticket)
			return
		}
		w.offer(item)
		w.after(w.upTo(5*time.Second), round)
	}
	w.after(w.upTo(5*time.Second), round)
}

// offer goes to an executor on the job's route or, from a dispatcher that is wrong, to any.
func (w *world) offer(item work.Item) bool {
	executors := w.fleet().Route(placement.NeedsOf(item.Submission).After(w.log.Failover)).Executors
	if w.fault(1) {
		executors = w.fleet().Executors
	}
	if len(executors) > 0 {
		w.everyExecutor[pick(w.dice, executors...).Name].take(item)
	}
	return len(executors) > 0
}
