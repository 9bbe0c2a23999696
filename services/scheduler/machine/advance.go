package machine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// advance starts the job's next turn. It is called when the last one is over, and it alone knows the
// order of things:
//
//	locks, setup, steps, diff, checks, snapshot, seal, review, promotion, undoing, drives, cleanup, receipt
//
// Each method below either sets the turn and returns true, or finds nothing to do and returns false.
func (d *decision) advance() {
	d.Turn, d.Due, d.Wait, d.Place = d.entry.Revision, time.Time{}, nil, nil
	d.Saving = ""
	_ = d.acquire() || d.steps() || d.checks() || d.promote() || d.finish()
}

func (d *decision) steps() bool {
	for d.Outcome == nil {
		step, stage, ok := d.StepAt(d.Step)
		if !ok {
			break
		}
		if !d.Skips(d.Step) && d.begin(step, stage) {
			return true
		}
		d.nextStep()
	}
	return false
}

func (d *decision) nextStep() { d.Step, d.Failures, d.Granted = d.Step+1, 0, nil }

func (d *decision) begin(step contract.Step, stage events.Stage) bool {
	switch {
	case step.Open:
		return d.open(step)
	case len(d.Wanted) > 0:
		why := fmt.Sprintf("%s failed after it was denied %s", step.Name, strings.Join(d.Wanted, ", "))
		return d.seal() || d.review(events.Wait{Step: step.Name, Why: why, Hosts: d.Wanted}, 0)
	case step.Sandboxed():
		return d.run(step, stage)
	case step.Approval != "":
		return d.seal() || d.review(events.Wait{Step: step.Name, Why: step.Approval}, step.Timeout)
	case step.Action != "":
		return d.seal() || d.pauseBefore(step) || d.act(step.Name, step.Action)
	case step.WaitFor != "":
		return d.awaitSignal(step)
	default:
		return d.sleep(step)
	}
}

// sleep ends with an entry of its own, however short it is. Only a sandbox is not given up for a sleep of no time.
func (d *decision) sleep(step contract.Step) bool {
	if *step.Sleep == 0 && d.Assignment != nil {
		return false
	}
	why := fmt.Sprintf("sleeping for %s", *step.Sleep)
	return d.release() || d.wait(events.Wait{For: events.ForSleep, Step: step.Name, Why: why, Until: d.now}, *step.Sleep)
}

func (d *decision) awaitSignal(step contract.Step) bool {
	signal := d.SignalFor(step)
	if signal == nil {
		why := fmt.Sprintf("the signal %q has not come", step.WaitFor)
		return d.release() || d.wait(events.Wait{For: events.ForSignal, Step: step.Name, Why: why}, step.Timeout)
	}
	if len(signal.Payload) > 0 {
		d.unseal() // an action may send it, and no reviewer has seen it
	}
	return false
}

func (d *decision) checks() bool {
	switch checks := d.Spec().Checks; {
	case d.Outcome != nil:
		return false
	case d.Uncollected:
		return d.collect()
	case d.Rerun != "":
		check, _ := d.Named(d.Rerun)
		return d.run(check, events.StageCheck)
	case d.Check < len(checks):
		return d.run(checks[d.Check], events.StageCheck)
	default:
		return false
	}
}

// promote judges the finished work, has it reviewed, and takes it where it belongs.
func (d *decision) promote() bool {
	d.judge()
	if d.Outcome != nil {
		return false
	}
	if d.seal() {
		return true
	}
	switch failed := d.FailedChecks(); {
	case len(failed) > 0:
		// This comes first, since a rerun may bring what the evidence lacks: a killed check has no exit status.
		why := fmt.Sprintf("a required check failed (%s): rerun it, or reject the job", strings.Join(failed, ", "))
		return d.review(events.Wait{Why: why}, 0)
	case len(d.Seal.Missing) > 0:
		d.end(events.ReasonEvidenceIncomplete, "the evidence lacks %s", strings.Join(d.Seal.Missing, "; "))
		return false
	case d.needsReview() && !d.Approved:
		return d.review(events.Wait{Why: "the contract asks for a review of the result"}, 0)
	case d.Spec().Promote != nil:
		return d.act(events.Promotion, d.Spec().Promote.Action)
	default:
		d.Outcome = &events.Outcome{State: events.Succeeded}
		return false
	}
}

// judge ends a job whose result nothing could make acceptable. A failed check can be rerun, so it ends
// only a job that nobody is going to look at.
func (d *decision) judge() {
	if d.Result != nil && len(d.Result.OutOfScope) > 0 {
		d.end(events.ReasonOutOfScope, "the diff is out of scope: %s", strings.Join(d.Result.OutOfScope, "; "))
	}
	if failed := d.FailedChecks(); len(failed) > 0 && !d.needsReview() {
		d.end(events.ReasonCheckFailed, "%s", d.LastRun(failed[0]).Failure.Message)
	}
}

func (d *decision) needsReview() bool {
	return slices.Contains(d.Contract().Evidence.PromoteIf, contract.ReviewerApproves) ||
		d.WritesBack() && d.pauses(contract.ProductionAction) ||
		d.Spec().Promote != nil && d.pauses(d.Submission.Actions[d.Spec().Promote.Action].Pause)
}

func (d *decision) pauses(before contract.Pause) bool {
	return slices.Contains(d.Contract().Control.PauseBefore, before)
}

// pauseBefore waits for an action's undo too, since the job can bring that about by failing, and an undo never waits.
func (d *decision) pauseBefore(step contract.Step) bool {
	why := "the contract asks for a review before the action "
	switch action := d.Submission.Actions[step.Action]; {
	case d.Approved:
		return false
	case d.pauses(action.Pause):
		why += step.Action
	case d.pauses(d.Submission.Actions[action.Undo].Pause):
		why += fmt.Sprintf("%s, which undoes %s if the job fails", action.Undo, step.Action)
	default:
		return false
	}
	return d.review(events.Wait{Step: step.Name, Why: why}, 0)
}

// finish is the road that every job takes once its outcome is known.
func (d *decision) finish() bool {
	switch {
	case d.Sealed && d.pursue(): // under the seal that was approved, before a snapshot calls for another
	case d.seal() || d.pursue() || d.undo() || d.save(events.SaveEnd):
	case d.coverCommands() && d.seal():
	case d.Cleanup == nil:
		d.Phase = events.PhaseClean
	default:
		d.Phase = events.PhaseReceipt
	}
	return true
}

// seal sees to it that the job holds nothing, and that signed evidence covers all that it did.
func (d *decision) seal() bool {
	switch {
	case d.Uncollected:
		return d.collect()
	case d.release() || d.save(events.SaveLeave):
		return true
	case !d.Sealed:
		d.Phase = events.PhaseSeal
		return true
	default:
		return false
	}
}

// unseal notes that something happened which the last seal, and so any approval, does not cover.
func (d *decision) unseal() { d.Sealed, d.Approved = false, false }

func (d *decision) review(w events.Wait, limit contract.Duration) bool {
	if most := d.Contract().Control.ApprovalTimeout; most > 0 && (limit == 0 || most < limit) {
		limit = most
	}
	w.For = events.ForApproval
	return d.wait(w, limit)
}

func (d *decision) wait(w events.Wait, limit contract.Duration) bool {
	if limit > 0 {
		w.Until = d.now.Add(time.Duration(limit))
	}
	w.Turn = d.Turn
	d.Phase, d.Wait = events.PhaseWait, &w
	return true
}
