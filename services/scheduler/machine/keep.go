package machine

import (
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// acquire has a job take hold of what outlives it, before anything runs.
func (d *decision) acquire() bool {
	if d.Outcome != nil || d.Start != nil || !d.Acquires() {
		return false
	}
	d.Phase = events.PhaseAcquire
	return true
}

// reacquire has the snapshot of a stopped sandbox looked for before it resumes. The job could go on from its own
// checkpoints, but must not bring back what was deleted, or has expired.
func (d *decision) reacquire() bool {
	if !d.HoldsSandbox() || d.Assignment != nil {
		return false
	}
	for _, e := range slices.Backward(d.Log) {
		if e.Type == "acquired" {
			break
		}
		if e.Saved != nil {
			d.Phase = events.PhaseAcquire
			return true
		}
	}
	return false
}

func (d *decision) acquired(a *work.Acquired) {
	switch {
	case a.Failure != nil:
		d.record(string(a.Failure.Reason))
		d.interrupt(a.Failure.Reason, "%s", a.Failure.Message)
	case a.Start != nil:
		if d.Start == nil {
			d.entry.Start = a.Start
			// The work of earlier jobs is in the diff, even if no step of this one adds to it.
			d.Uncollected = len(a.Start.Work) > 0 && !slices.ContainsFunc(d.Spec().Steps, contract.Step.Sandboxed)
		}
		d.record("acquired")
		d.advance()
	case d.Wait == nil || d.Wait.Why != a.Held:
		// The turn goes on: its worker tries again until the other job lets go.
		d.Wait = &events.Wait{For: events.ForLock, Turn: d.Turn, Why: a.Held}
		d.record("held_up")
	}
}

// save stores what the job keeps, if the occasion has anything to store. No executor may have the job.
func (d *decision) save(on events.Save) bool {
	due := map[events.Save]bool{
		events.SaveStop:  (d.HoldsSandbox() || d.WritesBackAtStop()) && ranSinceSave(d.Job),
		events.SaveLeave: d.HoldsSandbox() && (d.Outcome != nil || !d.HasStepsLeft()),
		events.SaveEnd:   d.SavesAtEnd() && !d.HasSaved(events.SaveEnd),
	}
	if due[on] {
		d.Phase, d.Saving = events.PhaseSave, on
	}
	return due[on]
}

func ranSinceSave(j job.Job) bool {
	for i := len(j.Log) - 1; i >= 0 && j.Log[i].Saved == nil; i-- {
		if j.Log[i].Attempt != nil {
			return true
		}
	}
	return false
}

func (d *decision) saved(s events.Saved) {
	s.On = d.Saving
	d.entry.Saved = &s
	d.record("saved")
	if s.On == events.SaveLeave {
		d.unseal() // the evidence names what the job left
	}
	if f := s.Failure; f != nil {
		d.retractSuccess()
		d.end(f.Reason, "%s", f.Message)
	}
	d.advance()
}

// sandboxEnd is when a job is ended because its persistent sandbox's life is over. An open step has its own
// way to end then.
func sandboxEnd(j job.Job) time.Time {
	if j.Outcome != nil || !j.HoldsSandbox() || !j.HasStepsLeft() {
		return time.Time{}
	}
	if step, _, _ := j.StepAt(j.Step); step.Open {
		return time.Time{}
	}
	return j.Start.EndsAt
}

func (d *decision) outlived() {
	d.record(string(events.ReasonSandboxExpired))
	d.interrupt(events.ReasonSandboxExpired, "the sandbox %s has reached its max_lifetime", d.Start.Sandbox)
}

// inherit puts the layers that the job started from under those of an order. Setup runs without the work of
// earlier jobs, as it does without this one's.
func inherit(j job.Job, o *work.Order) {
	if j.Start == nil {
		return
	}
	if o.Base == nil {
		o.Base = j.Start.Base
	}
	o.Setup, o.Shared = j.Layers(events.StageSetup), len(j.Start.Setup)
	for _, hook := range j.Spec().SandboxTerms().OnCreate.Steps() {
		if run := j.LastRun(hook.Name); run != nil && run.Checkpoint.Size > 0 {
			o.Shared++
		}
	}
	if stage := j.Assignment.Task.Stage; stage != events.StageSetup && stage != events.StageCheck {
		o.Steps, o.Inherited = j.Layers(events.StageStep), len(j.Start.Work)
	}
	o.Whole = o.Whole || j.Assignment.Task.Stage != events.StageCheck && j.HoldsSandbox()
}
