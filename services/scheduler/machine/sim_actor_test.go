package machine_test

import (
	"time"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

// receiver is the system that actions write to.
type receiver struct {
	// answers says that it can be asked whether a write is there.
	answers, deduplicates bool
	// flaky is the share of calls that get no clear yes.
	flaky float64
}

// act is the actor, which is given a job as it was when the work was taken.
func (w *world) act(j job.Job) {
	a := events.Action{Step: j.Acting.Step, Name: j.Acting.Name, Try: j.Acting.Try, Intent: j.Acting.Intent}
	switch {
	case a.Intent != nil:
		w.after(w.lag(), func() { w.reconcile(j, a) })
	case w.chance(w.receiver.flaky / 5): // it cannot even prepare the write
		a.Outcome = pick(w.dice, events.Retry, events.Retry, events.Retry, events.Refused, events.Held)
		w.report(j.Turn, work.Report{Action: &a})
	default:
		a.Intent = &events.Intent{Holder: w.name("h"), Until: w.now.Add(intentTime), Evidence: j.Seal.Envelope.Digest}
		crashes := w.fault(1)
		dies := w.now.Add(w.upTo(time.Second))
		write := func(v work.Verdict) {
			if v.Proceed && w.now.Before(a.Intent.Until) {
				w.write(j, a)
			}
		}
		w.ask(message{event: machine.Event{Report: &work.Report{Turn: j.Turn, Action: &a}}, answer: write},
			func() bool { return crashes && w.now.After(dies) })
	}
}

func (w *world) write(j job.Job, a events.Action) {
	if lastIntent(w.log).Holder != a.Intent.Holder || w.log.ActionOf(a.Step).Outcome != "" {
		w.fail("a write was sent without an open intent in the log")
	}
	arrives := true
	switch {
	case !w.chance(w.receiver.flaky):
		a.Outcome = events.Done
	case w.chance(0.5): // no answer comes
		arrives = w.chance(0.5)
		a = w.doubt(j, a)
		if w.receiver.answers {
			a.Outcome = ""
		}
	default:
		arrives, a.Outcome = false, pick(w.dice, events.Retry, events.Retry, events.Retry, events.Refused)
		a.RetryAt = w.now.Add(time.Duration(w.sometimes(0.2, time.Minute)))
	}
	if arrives && (w.writes[a.Step] == 0 || !w.receiver.deduplicates) {
		w.note("%s makes the write of %s", a.Intent.Holder, a.Step)
		w.writes[a.Step]++
	}
	if a.Outcome != "" {
		w.report(j.Turn, work.Report{Action: &a})
	}
}

func (w *world) reconcile(j job.Job, a events.Action) {
	a.Reconciled = true
	switch {
	case !w.receiver.answers || w.chance(w.receiver.flaky/2):
		a = w.doubt(j, a)
	case w.writes[a.Step] > 0:
		a.Outcome = events.Done
	default:
		a.Outcome = events.Retry
	}
	w.report(j.Turn, work.Report{Action: &a})
}

// doubt is the outcome of a write that may or may not be there. The log must tell the truth whether or
// not the actor sees that no further try is to be expected.
func (w *world) doubt(j job.Job, a events.Action) events.Action {
	a.Outcome = events.Unknown
	last := j.Outcome != nil || a.Try >= machine.ActionTries
	if w.receiver.deduplicates && (!last || w.chance(0.5)) {
		a.Outcome, a.Unsure = events.Retry, true
	}
	return a
}
