package machine

import (
	"slices"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

// ActionTries bounds the tries at one write, which back off over about a minute.
const ActionTries = 7

func (d *decision) act(step, name string) bool {
	d.Phase = events.PhaseAct
	d.Acting = &events.Action{Step: step, Name: name, Try: d.ActionOf(step).Try + 1}
	return true
}

// pursue goes on with a write that may be there, although the job is over: only another try can tell.
func (d *decision) pursue() bool {
	for _, a := range d.Actions() {
		if a.Unsure {
			return d.act(a.Step, a.Name)
		}
	}
	return false
}

// undo reverses the writes of a job that did not succeed, the latest first.
func (d *decision) undo() bool {
	if d.Outcome.State == events.Succeeded {
		return false
	}
	for _, made := range slices.Backward(d.Actions()) {
		step, name := events.UndoPrefix+made.Step, d.Submission.Actions[made.Name].Undo
		if name == "" || made.Outcome != events.Done || made.Undoes() {
			continue
		}
		if tried := d.ActionOf(step); tried.Try == 0 || again(tried) {
			return d.act(step, name)
		}
	}
	return false
}

func again(a events.Action) bool { return a.Outcome == events.Retry && a.Try < ActionTries }

// acted takes in an intent or an outcome.
func (d *decision) acted(turn int, a events.Action) {
	if d.Acting == nil || d.Acting.Step != a.Step {
		return
	}
	held := d.Phase == events.PhaseAct && d.Acting.Intent != nil
	offered := d.Phase == events.PhaseAct && !held && turn == d.Turn && a.Try == d.Acting.Try
	intended := held && a.Intent != nil && a.Intent.Holder == d.Acting.Intent.Holder && a.Try == d.Acting.Try
	switch {
	case a.Outcome == "" && d.late() && !d.Unsure(a.Step):
		// The timer that ends the job is on its way.
	case a.Outcome == "" && a.Intent != nil && offered:
		d.entry.Action, d.Acting = &a, &a
		// If the holder is not heard from in time, the next turn is to ask what became of the write.
		d.Turn, d.Due = d.entry.Revision, a.Intent.Until
		d.record("action_intended")
	case a.Outcome == "":
	case intended, offered && a.Intent == nil,
		a.Outcome == events.Done && !held: // a holder that was given up for lost did make its write
		a = d.overall(a)
		d.settle(a, "action_"+string(a.Outcome))
	}
}

// overall turns what became of one try into what is known of the write. That a try failed says nothing
// of an unsure one before it, unless the other system was asked.
func (d *decision) overall(a events.Action) events.Action {
	unsure := a.Outcome != events.Done && (a.Unsure || !a.Reconciled && d.Unsure(a.Step))
	if unsure && !again(a) {
		a.Outcome = events.Unknown
	}
	a.Unsure = unsure && again(a)
	return a
}

func (d *decision) resolve(by string, r *events.Resolution) *events.Error {
	if !d.awaits(events.ForResolution) {
		return events.Refuse(events.Conflict, "the job has no action that waits for a person")
	}
	if refusal := d.outdated(r.Turn); refusal != nil {
		return refusal
	}
	a := *d.Acting
	a.Reconciled = false // this is a person's word, not the other system's
	a.Outcome, a.Detail = events.Retry, said("as resolved", by, r.Comment)
	if r.Done {
		a.Outcome = events.Done
	}
	d.settle(a, "resolved")
	return nil
}

func (d *decision) settle(a events.Action, kind string) {
	d.entry.Action, d.Acting = &a, nil
	d.record(kind)
	switch {
	case a.Undoes():
	case a.Outcome == events.Done && a.Step == events.Promotion:
		// The write is there, and the job must say so, whatever came after its commit point.
		succeeded := events.Outcome{State: events.Succeeded}
		if d.Outcome != nil {
			succeeded.Message = "the promotion had begun, and was completed, although " + d.Outcome.Message
		}
		d.Outcome = &succeeded
	case a.Outcome == events.Done:
		d.unseal()
		d.nextStep()
	case a.Outcome == events.Unknown && d.Outcome == nil:
		d.ask(a, "it is not known whether the action "+a.Name+" took effect: "+a.Detail)
		return
	case a.Outcome == events.Held && d.Outcome == nil:
		d.ask(a, "the action "+a.Name+" was not sent: "+a.Detail)
		return
	case !again(a) && kind != "resolved":
		d.end(events.ReasonActionFailed, "the action %s failed: %s", a.Name, a.Detail)
	}
	d.advance()
	if d.Phase == events.PhaseAct && d.Acting.Step == a.Step && kind != "resolved" {
		d.Due = d.now.Add(backoff(a.Try))
		if a.RetryAt.After(d.Due) {
			d.Due = a.RetryAt
		}
	}
}

// ask leaves an action to a person.
func (d *decision) ask(a events.Action, why string) {
	d.Turn, d.Due, d.Acting = d.entry.Revision, time.Time{}, &a
	d.wait(events.Wait{For: events.ForResolution, Step: a.Step, Why: why}, 0)
}
