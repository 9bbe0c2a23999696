package machine_test

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

// audit checks one decision against the promises that a log alone can show. It works from the logged
// facts, and not from the flags that the machine keeps for itself.
func audit(before, after job.Job, event machine.Event, verdict work.Verdict, now time.Time) error {
	if !after.Exists() {
		return nil
	}
	broken := cmp.Or(auditDebt(after, now), auditVerdict(after, event.Report, verdict))
	if after.Revision() > before.Revision() {
		e := after.Log[before.Revision()]
		broken = cmp.Or(broken, auditFencing(before, e, event.Report), auditCommands(before, e), auditPlacement(before, e, event.Fleet),
			auditOpen(before, e), auditKeeping(before, e), auditApproval(before, e), auditIntent(before, e), auditState(before, after), auditEnd(after))
	}
	if broken != "" {
		return errors.New(broken)
	}
	return nil
}

func auditDebt(j job.Job, now time.Time) string {
	debt := machine.Owed(j, now)
	switch {
	case j.Phase == events.PhaseDone && debt != machine.Debt{}:
		return "a final job is owed something"
	case j.Phase != events.PhaseDone && (debt.Wake.IsZero() || debt.Wake.Sub(now) > 24*time.Hour+time.Minute): // clocks differ
		return "a live job has no timer within a day"
	case j.Phase != events.PhaseWait && debt.Wake.Sub(now) > time.Hour:
		return "a job that does not wait has no timer within the hour"
	case debt.Work != nil && (j.Assignment != nil || j.Wait != nil && j.Wait.For != events.ForLock):
		return "work is offered for a job that is held or waits"
	case j.Place != nil && !j.Queued():
		return "a job that is not queued has a place in the queue"
	}
	return ""
}

func auditVerdict(j job.Job, r *work.Report, v work.Verdict) string {
	if v.Proceed && r.Action != nil && lastIntent(j).Holder != r.Action.Intent.Holder {
		return "a holder may proceed whose intent is not the logged one"
	}
	if v.Order == nil {
		return ""
	}
	a := v.Order.Assignment
	switch {
	case r.Claim != nil && r.Claim.Executor != j.Attempt.Executor, r.Progress != nil && r.Progress.Executor != j.Attempt.Executor:
		return "an order went to an executor that does not hold the job"
	case a.Task.Kind != events.TaskRun || a.Stop:
	case j.Outcome != nil:
		return "a command is ordered after the job's outcome was fixed"
	case !slices.Equal(digests(v.Order.Setup), startingLayers(j, a.Task.Stage, events.StageSetup)):
		return "a command does not start from the finished setup"
	case a.Task.Stage != events.StageCheck && !slices.Equal(digests(v.Order.Steps), startingLayers(j, a.Task.Stage, events.StageStep)):
		return "a step does not start from the finished steps"
	case a.Task.Stage == events.StageCheck && (j.Collected() == nil || !slices.Equal(v.Order.Steps, j.Collected().Applied)):
		return "a check does not start from the patch of all the steps"
	}
	return ""
}

func passedLayers(j job.Job, stage events.Stage) (layers []string) {
	for _, e := range j.Log {
		if run := e.Run; run != nil && run.Stage == stage && run.Failure == nil && !isOpen(j, run.Name) {
			layers = append(layers, run.Checkpoint.Digest)
		}
		if a := e.Activity; a != nil && a.Checkpoint != nil && a.Checkpoint.Layer.Size > 0 && stage == events.StageStep {
			layers = append(layers[:len(layers)-a.Checkpoint.Replaces], a.Checkpoint.Layer.Digest)
		}
	}
	return layers
}

func isOpen(j job.Job, name string) bool {
	step, _ := j.Named(name)
	return step.Open
}

func lastIntent(j job.Job) events.Intent {
	for _, e := range slices.Backward(j.Log) {
		if e.Type == "action_intended" {
			return *e.Action.Intent
		}
	}
	return events.Intent{}
}

func auditFencing(before job.Job, e *events.Entry, r *work.Report) string {
	switch {
	case r != nil && r.Action == nil && r.Turn != before.Turn:
		return "a report about an earlier turn was taken"
	case r != nil && r.Progress != nil && r.Progress.Executor != before.Attempt.Executor:
		return "progress was taken from an executor that does not hold the job"
	case e.Run != nil && e.Run.Epoch != before.Attempt.Epoch:
		return "a run from a stale epoch was taken"
	case e.Attempt != nil && (before.Assignment != nil || e.Attempt.Epoch != len(before.Tenures())+1):
		return "two assignments overlap or share an epoch"
	}
	return ""
}

func auditPlacement(before job.Job, e *events.Entry, f placement.Fleet) string {
	a := e.Attempt
	if a == nil {
		return ""
	}
	s, i := before.Submission, slices.IndexFunc(f.Executors, func(e placement.Executor) bool { return e.Name == a.Executor })
	switch {
	case i < 0 || f.Executors[i].Draining:
		return "a job went to an executor that has no lease or is draining"
	case a.Region != f.Executors[i].Region || a.Rates != nil && a.Rates.Currency != rates.Currency:
		return "an executor was taken at its word about its region or its rates"
	case slices.ContainsFunc(s.Job.Contract.Execution.Requires, func(tag string) bool { return !slices.Contains(f.Executors[i].Tags, tag) }):
		return "a job went to an executor that lacks a tag"
	case s.Region == "" || a.Region == s.Region:
		if a.FailoverFrom != "" {
			return "an attempt at home is recorded as a failover"
		}
	case !slices.Contains(s.Failover, a.Region) || !slices.Contains(f.Down, s.Region) && (before.Failover == nil || !f.Silent(s.Region)):
		return "a job left its region for one that is not listed, or although its own is not down"
	case a.FailoverFrom != s.Region || !slices.ContainsFunc(before.Log, func(e *events.Entry) bool { return e.Type == "failed_over" && e.Position.Failover.To == a.Region }):
		return "a failover was not recorded"
	}
	return ""
}

func auditCommands(before job.Job, e *events.Entry) string {
	a := e.Position.Assignment
	if a == nil || a.Task.Kind != events.TaskRun || e.Position.Turn != e.Revision {
		return ""
	}
	j := before.With(e)
	last := j.LastRun(a.Task.Name)
	switch {
	case before.Outcome != nil:
		return "a command was set after the job's outcome was fixed"
	case last != nil && last.Try >= a.Task.Try:
		return "two tries of a command share a number"
	case last != nil && last.Failure == nil && !rerunAsked(j, a.Task.Name) && (!isOpen(j, last.Name) || j.Closed()):
		return "a finished command runs again"
	}
	return ""
}

func rerunAsked(j job.Job, check string) bool {
	for _, e := range slices.Backward(j.Log) {
		switch {
		case e.Run != nil && e.Run.Name == check:
			return false
		case e.Request != nil && e.Request.Rerun != nil && e.Request.Rerun.Check == check:
			return true
		}
	}
	return false
}

// covered reports whether the latest seal was made after all that executors did.
func covered(j job.Job) bool {
	return j.Seal != nil && payloadsSealed(j) && !slices.ContainsFunc(j.Log[j.Seal.Envelope.Size:], func(e *events.Entry) bool {
		return e.Attempt != nil || e.Run != nil || e.Result != nil || e.Release != nil || e.Type == "rerun_requested"
	})
}

// payloadsSealed reports whether each step that received a payload was finished when the latest seal was made.
func payloadsSealed(j job.Job) bool {
	for i := j.Log[j.Seal.Envelope.Size-1].Position.Step; i < j.Step; i++ {
		if step, _, _ := j.StepAt(i); step.Action != "" || step.WaitFor != "" && len(j.SignalFor(step).Payload) > 0 {
			return false
		}
	}
	return true
}

// approved reports whether a reviewer approved the latest seal.
func approved(j job.Job) bool {
	return slices.ContainsFunc(j.Log, func(e *events.Entry) bool {
		return e.Request != nil && e.Request.Approve != nil && e.Request.Approve.Digest == j.Seal.Envelope.Digest
	})
}

func auditApproval(before job.Job, e *events.Entry) string {
	switch {
	case e.Position.Wait != nil && e.Position.Wait.For == events.ForApproval && !covered(before.With(e)):
		return "a reviewer is asked without a seal that covers the last run"
	case e.Request == nil || e.Request.Approve == nil:
	case !covered(before) || e.Request.Approve.Digest != before.Seal.Envelope.Digest:
		return "an approval does not name the latest seal"
	case len(before.FailedChecks()) > 0:
		return "a job with a failed required check was approved"
	}
	return ""
}

func auditIntent(j job.Job, e *events.Entry) string {
	if e.Type != "action_intended" {
		return ""
	}
	a := e.Action
	earlier := j.ActionOf(a.Step)
	switch {
	case !covered(j) || a.Intent.Evidence != j.Seal.Envelope.Digest:
		return "an intent does not name a seal that covers the last run"
	case earlier.Try > 0 && earlier.Outcome != events.Retry && earlier.Outcome != events.Held:
		return "a write is tried again that was not found safe to repeat"
	case a.Undoes() && (j.Outcome == nil || j.Outcome.State == events.Succeeded):
		return "a write is undone although the job has not failed"
	case a.Undoes():
	case j.Outcome != nil && !earlier.Unsure:
		return "a new write began after the job's outcome was fixed"
	case slices.Contains(j.Contract().Control.PauseBefore, actions[a.Name].Pause) && !approved(j):
		return "an action began without the approval that pause_before asks for"
	case a.Step == events.Promotion:
		return auditResult(j)
	case slices.Contains(j.Contract().Control.PauseBefore, actions[actions[a.Name].Undo].Pause) && !approved(j):
		return "an action began without the approval that pause_before asks for its undo"
	}
	return ""
}

// auditResult says why a job may neither be promoted nor succeed.
func auditResult(j job.Job) string {
	for i, step := range slices.Concat(j.Spec().Setup, j.Spec().Steps, j.Spec().Checks) {
		run := j.LastRun(step.Name)
		switch {
		case step.Open && !slices.ContainsFunc(j.Log, func(e *events.Entry) bool { return e.Type == "close_requested" }):
			return "a result is accepted although nobody closed " + step.Name
		case step.Open:
		case step.Sandboxed() && (run == nil || run.Failure != nil && !step.Optional()):
			return "a result is accepted although " + step.Name + " did not pass"
		case step.Action != "" && j.ActionOf(step.Name).Outcome != events.Done,
			step.WaitFor != "" && j.SignalFor(step) == nil,
			step.Approval != "" && !approvedAt(j, i+len(j.Prelude())-len(j.Spec().Setup)):
			return "a result is accepted although " + step.Name + " was passed over"
		}
	}
	switch {
	case j.Collected() == nil || len(j.Collected().OutOfScope) > 0:
		return "a result is accepted without a diff that is in scope"
	case len(j.Seal.Missing) > 0:
		return "a result is accepted with evidence missing"
	case slices.Contains(j.Contract().Evidence.PromoteIf, contract.ReviewerApproves) && !approved(j):
		return "a result is accepted that no reviewer approved"
	}
	return auditHooks(j)
}

func approvedAt(j job.Job, step int) bool {
	return slices.ContainsFunc(j.Log, func(e *events.Entry) bool {
		return e.Type == "approved" && j.Log[e.Revision-2].Position.Step == step
	})
}

// lostItsDrive is true of a success that wrote nowhere else, and has just failed because its last save did.
func lostItsDrive(before, j job.Job) bool {
	saved := j.Log[len(j.Log)-1].Saved
	return saved != nil && saved.On == events.SaveEnd && saved.Failure != nil && len(j.Actions()) == 0 &&
		before.Outcome.State == events.Succeeded && j.Outcome.State == events.Failed
}

func auditState(before, j job.Job) string {
	was := before.Outcome
	switch {
	case before.Phase == events.PhaseDone:
		return "a final job changed"
	case was != nil && (j.Outcome == nil || *j.Outcome != *was && j.ActionOf(events.Promotion).Outcome != events.Done && !lostItsDrive(before, j)):
		return "the outcome changed, and not because the promotion was made or a drive was not saved"
	case j.Assignment != nil && j.Phase != events.PhaseExecute:
		return "a job holds an assignment while it waits or others work on it"
	case (j.Wait != nil) != (j.Phase == events.PhaseWait) && j.Phase != events.PhaseAcquire, j.Wait != nil && j.Outcome != nil:
		return "a job waits for nothing"
	case j.Status().State.Final() != (j.Receipt != nil):
		return "the status is final without a receipt, or not final with one"
	case (j.Phase == events.PhaseClean || j.Cleanup != nil) && !covered(j):
		return "working files are cleaned up before a seal covers them"
	case j.Phase == events.PhaseReceipt && j.Cleanup == nil:
		return "the receipt comes before the cleanup"
	case before.Cleanup != nil && j.Receipt == nil:
		return "something happened between the cleanup and the receipt"
	}
	return ""
}

func auditEnd(j job.Job) string {
	if j.Phase != events.PhaseDone {
		return ""
	}
	succeeded := j.Outcome.State == events.Succeeded
	if j.Spec().Promote != nil && succeeded != (j.ActionOf(events.Promotion).Outcome == events.Done) {
		return "the outcome does not tell whether the promotion was made"
	}
	for _, a := range j.Actions() {
		switch {
		case a.Outcome == "" || a.Unsure:
			return "the job ended with a write left open"
		case !succeeded && a.Outcome == events.Done && actions[a.Name].Undo != "" && j.ActionOf(events.UndoPrefix+a.Step).Try == 0:
			return "nobody tried to undo a write of a job that did not succeed"
		}
	}
	if succeeded {
		return auditResult(j)
	}
	return ""
}
