package machine

import (
	"time"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

// A live job is woken now and then, whatever it is doing: often while an executor's lease must be
// watched, and less and less often while nothing happens.
const (
	shortestNap = 3 * time.Second
	longestNap  = time.Hour
	// queuedNap and waitingNap are for the states in which jobs pile up. Neither holds work that could be lost
	// in a crash, so their timers only guard against damage to NATS.
	queuedNap  = time.Minute
	waitingNap = 24 * time.Hour
)

// tick acts on whichever deadline has passed.
func (d *decision) tick(t *Tick) {
	switch a := d.Assignment; {
	case d.Outcome == nil && passed(deadline(d.Job), d.now):
		d.record(string(events.ReasonJobTimeout))
		d.interrupt(events.ReasonJobTimeout, "the job took longer than its timeout of %s", d.Spec().Timeout)
	case passed(sandboxEnd(d.Job), d.now):
		d.outlived()
	case a != nil && !d.now.Before(t.LeaseUntil):
		d.lose(lost(a, "stopped renewing its lease"), nil)
	case a != nil && passed(a.Deadline, d.now):
		d.lose(lost(a, "stopped reporting"), nil)
	case passed(expiry(d.Job), d.now):
		d.expire()
	case d.Wait == nil || !passed(d.Wait.Until, d.now):
	case d.Wait.For == events.ForSleep:
		d.record("slept")
		d.nextStep()
		d.advance()
	case d.Wait.For == events.ForSignal:
		d.record(string(events.ReasonStepTimeout))
		d.interrupt(events.ReasonStepTimeout, "%s timed out: %s", d.Wait.Step, d.Wait.Why)
	default:
		d.record(string(events.ReasonApprovalExpired))
		d.interrupt(events.ReasonApprovalExpired, "nobody reviewed the job in time")
	}
}

func deadline(j job.Job) time.Time {
	if j.Spec().Timeout == 0 {
		return time.Time{}
	}
	return j.Created().Add(time.Duration(j.Spec().Timeout))
}

// expiry is when max_lifetime closes the open step, if it is still to be closed.
func expiry(j job.Job) time.Time {
	if j.Closed() {
		return time.Time{}
	}
	return j.ExpiresAt()
}

// late reports whether a deadline has passed whose timer has not been seen yet. Nothing that comes in
// between may beat it.
func (d *decision) late() bool {
	return d.Outcome == nil && passed(deadline(d.Job), d.now) || d.Wait != nil && d.Wait.For != events.ForSleep && passed(d.Wait.Until, d.now)
}

// passed reports whether a deadline is set and has come.
func passed(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

// Debt is what must be out there for a job to keep moving.
type Debt struct {
	// Work is to be in the queue. A job that has a Place is owed none.
	Work *work.Item
	// Stop names an executor that is to be told to stop the job.
	Stop string
	// Brief is for the executor of an open step.
	Brief *work.Brief
	// Wake is when a timer is to fire. Every job that is not final has one, so a job that lost its work
	// in any way is found, and gets it again.
	Wake time.Time
}

// Owed returns what a job is owed.
func Owed(j job.Job, now time.Time) Debt {
	if !j.Exists() || j.Phase == events.PhaseDone {
		return Debt{}
	}
	debt := Debt{Wake: wake(j, now), Brief: brief(j)}
	switch a := j.Assignment; {
	case a != nil && a.Stop:
		debt.Stop = a.Executor
	case a == nil && j.Place == nil && j.Phase != events.PhaseWait && !now.Before(j.Due):
		debt.Work = &work.Item{Job: j.Ref, Phase: j.Phase, Turn: j.Turn}
		if j.Phase == events.PhaseExecute {
			debt.Work.Submission = j.Submission
		}
	}
	return debt
}

// napOf is how long a job is left alone, unless it has a deadline.
func napOf(j job.Job, now time.Time) time.Duration {
	switch {
	case j.Assignment != nil:
		return shortestNap
	case j.Phase == events.PhaseWait && j.Wait.For != events.ForCommand: // a command skips the inbox, so only a timer makes up for a crash
		return waitingNap
	case j.Place != nil:
		// The longer a queue, the longer each of its jobs waits, so these grow steeply. A new reason for
		// waiting is no reason to look more often.
		nap := queuedNap
		for waited := now.Sub(j.Log[j.Turn-1].Time); nap <= waited && nap < longestNap; {
			nap *= 8
		}
		return min(nap, longestNap)
	default:
		nap := shortestNap
		for 2*nap <= min(now.Sub(j.Updated()), longestNap) {
			nap *= 2
		}
		return nap
	}
}

// Soon is the span in which a job that is about to move, or to be submitted, is to be woken. A timer that another
// scheduler takes just before the move is followed by one for the job as it was. Where that one would be far off,
// the span leaves time for the append, and for a server's clock that is ahead.
func Soon(j job.Job, now time.Time) (after, by time.Time) {
	const leeway = time.Second
	switch {
	case !j.Exists():
		return now.Add(leeway), now.Add(shortestNap)
	case j.Wait != nil || j.Place != nil:
		now = now.Add(leeway)
	}
	return now, endOfNap(j, now, shortestNap)
}

// endOfNap is on a grid that starts with the job, so the timers that different events set coincide.
func endOfNap(j job.Job, now time.Time, nap time.Duration) time.Time {
	return j.Created().Add(now.Sub(j.Created()).Truncate(nap) + nap)
}

// Slept reports whether a job is in a sleep that a Tick would end.
func Slept(j job.Job, now time.Time) bool {
	return j.Wait != nil && j.Wait.For == events.ForSleep && passed(j.Wait.Until, now)
}

func wake(j job.Job, now time.Time) time.Time {
	next := endOfNap(j, now, napOf(j, now))

	var deadlines []time.Time
	if j.Due.After(now) {
		deadlines = append(deadlines, j.Due)
	}
	if j.Outcome == nil {
		deadlines = append(deadlines, deadline(j), sandboxEnd(j), expiry(j))
	}
	if j.Wait != nil {
		deadlines = append(deadlines, j.Wait.Until)
	}
	for _, t := range deadlines {
		if !t.IsZero() && t.Before(next) {
			next = t
		}
	}
	return next
}
