// Package machine is the scheduler's core: pure functions from a job and an event to one log entry, and
// from a job to what it is owed. It does no I/O and reads no clock.
//
// The caller stores the entry first, publishes what is owed second, and acknowledges the event last.
// It publishes what is owed after every event, also one that made no entry, so a crash between any two
// of those strands nothing. For an event that is in no queue, and so may not come again, it sets a timer
// before it stores the entry: see Soon.
package machine

import (
	"fmt"
	"time"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

// Event is something that reached the scheduler. Exactly one field besides Time and Fleet is set.
type Event struct {
	Time time.Time
	// Fleet is what a claim and a survey are judged by. With none, no executor gets a job.
	Fleet placement.Fleet

	Request *events.Request
	Report  *work.Report
	Tick    *Tick
	Survey  *Survey
	// Unreadable says why another event of the job could not be handled.
	Unreadable string
}

// Tick is a timer that woke the job. What is due follows from the job's state, so a timer that is
// early, late or repeated does no harm.
type Tick struct {
	// LeaseUntil is when the executor's lease on the job ends.
	LeaseUntil time.Time
}

// Decide returns the entry that an event adds to a job's log, which is nil if it changes nothing, and
// the answer for the event's sender.
func Decide(j job.Job, event Event) (*events.Entry, work.Verdict) {
	d := &decision{Job: j, entry: &events.Entry{Revision: j.Revision() + 1, Time: event.Time}, now: event.Time, fleet: event.Fleet}
	if refusal := d.take(event); refusal != nil {
		return nil, work.Verdict{Refusal: refusal}
	}
	if d.entry.Type == "" {
		return nil, verdict(j, event)
	}
	d.dropCommands()
	d.entry.Position = d.Position
	return d.entry, verdict(j.With(d.entry), event)
}

// decision is a working copy of a job. Handlers change its Position and put facts in its entry.
type decision struct {
	job.Job
	entry *events.Entry
	now   time.Time
	fleet placement.Fleet
	// clear is set when the event says that the executor holds nothing of the job.
	clear bool
}

func (d *decision) take(event Event) *events.Error {
	switch {
	case event.Request != nil:
		return d.request(event.Request)
	case !d.Exists() || d.Phase == events.PhaseDone:
	case event.Report != nil:
		d.report(event.Report)
	case event.Tick != nil:
		d.tick(event.Tick)
	case event.Survey != nil:
		d.survey(event.Survey)
	case event.Unreadable != "" && d.Outcome == nil:
		d.record("dead_letter")
		d.interrupt(events.ReasonDeadLetter, "an event could not be handled: %s", event.Unreadable)
	}
	return nil
}

// record makes the event an entry, and lets the job's queries see the facts that were put in it.
func (d *decision) record(kind string) {
	d.entry.Type, d.entry.Position = kind, d.Position
	d.Job = d.With(d.entry)
}

// end fixes how the job ends, unless that is already known.
func (d *decision) end(reason events.Reason, format string, args ...any) {
	if d.Outcome == nil {
		d.Outcome = &events.Outcome{State: reason.State(), Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
}

// interrupt ends a job from outside, in whatever phase it is.
func (d *decision) interrupt(reason events.Reason, format string, args ...any) {
	d.end(reason, format, args...)
	d.Uncollected = false
	switch {
	case d.Assignment != nil:
		stopping := *d.Assignment
		stopping.Stop, stopping.Deadline = true, d.now.Add(stopPatience)
		d.Assignment = &stopping
	case d.Phase == events.PhaseSave:
		// What is being stored is finished first.
	case d.Phase == events.PhaseAct && (d.Acting.Intent != nil || d.Unsure(d.Acting.Step)):
		// Past the commit point: the job ends once it is known what became of the write.
	default:
		d.Acting = nil
		d.advance()
	}
}

// backoff is the pause after the nth failure in a row.
func backoff(n int) time.Duration { return time.Second << min(n-1, 5) }
