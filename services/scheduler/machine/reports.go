package machine

import (
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

// report takes in what a worker did, if it is what the job is waiting for.
func (d *decision) report(r *work.Report) {
	switch {
	case r.Action != nil:
		d.acted(r.Turn, *r.Action)
	case r.Turn != d.Turn:
	case r.Claim != nil && d.Queued():
		d.claim(*r.Claim)
	case r.Progress != nil && holds(d.Job, r.Progress.Executor):
		d.progress(r.Progress)
	case r.Acquired != nil && d.Phase == events.PhaseAcquire:
		d.acquired(r.Acquired)
	case r.Saved != nil && d.Phase == events.PhaseSave:
		d.saved(*r.Saved)
	case r.Activity != nil && holds(d.Job, r.Activity.Executor):
		d.heard(r.Activity)
	case r.Seal != nil && d.Phase == events.PhaseSeal:
		d.entry.Seal, d.Sealed = r.Seal, true
		d.record("sealed")
		d.advance()
	case r.Cleanup != nil && d.Phase == events.PhaseClean:
		d.entry.Cleanup = r.Cleanup
		d.record("cleaned")
		d.advance()
	case r.Receipt != nil && d.Phase == events.PhaseReceipt:
		d.entry.Receipt, d.Phase = r.Receipt, events.PhaseDone
		d.record(string(d.Outcome.State))
	}
}

func holds(j job.Job, executor string) bool {
	return j.Assignment != nil && j.Assignment.Executor == executor
}

// verdict answers an event from the state alone, so a repeated one gets the same answer as the first.
func verdict(j job.Job, event Event) work.Verdict {
	switch r := event.Report; {
	case event.Request != nil && event.Request.Command != nil:
		return commandVerdict(j, event.Request)
	case r == nil:
	case r.Activity != nil:
		return work.Verdict{Proceed: holds(j, r.Activity.Executor) && r.Turn == j.Turn && r.Activity.Serial <= j.Opening.Heard}
	case r.Claim != nil && holds(j, r.Claim.Executor) && began(j) == r.Turn:
		return work.Verdict{Order: order(j)}
	case r.Progress != nil && holds(j, r.Progress.Executor) && began(j) < r.Turn:
		return work.Verdict{Order: order(j).Without(r.Progress.Layers)}
	case r.Action != nil && r.Action.Intent != nil && j.Phase == events.PhaseAct && j.Acting.Intent != nil:
		return work.Verdict{Proceed: j.Acting.Intent.Holder == r.Action.Intent.Holder}
	}
	return work.Verdict{}
}

// began returns the turn that the present executor claimed. It keeps two assignments of one job to one
// executor apart.
func began(j job.Job) int {
	i := len(j.Log) - 1
	for j.Log[i].Attempt == nil {
		i--
	}
	return j.Log[i-1].Position.Turn
}

func order(j job.Job) *work.Order {
	o := &work.Order{
		Turn: j.Turn, Assignment: *j.Assignment, Base: j.Base, Granted: j.Granted,
		Setup: j.Checkpoints(events.StageSetup),
	}
	task := j.Assignment.Task
	o.Step, _ = j.Named(task.Name)
	if task.Stage != events.StageCheck {
		o.Steps, o.Replies, o.Whole = j.Checkpoints(events.StageStep), j.Replies(), needsWhole(j)
	} else if j.Result != nil {
		o.Steps = j.Result.Applied
	}
	if o.Brief = brief(j); o.Brief != nil {
		o.Whole, o.Own, o.OnResume = true, j.OwnLayers(), onResume(j)
	}
	inherit(j, o)
	mount(j, o)
	return o
}

// needsWhole reports whether anything will ever start from the present step's checkpoint.
func needsWhole(j job.Job) bool {
	for i := j.Step + 1; ; i++ {
		step, _, ok := j.StepAt(i)
		if !ok {
			return j.Step < len(j.Prelude()) || j.Contract().Cleanup.KeepsWorkspace()
		}
		if step.Sandboxed() {
			return true
		}
	}
}
