// Package job is a job's state: its log, folded, and the questions that services ask of it. It does no
// I/O and takes no decisions.
package job

import (
	"encoding/json"
	"iter"
	"slices"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Job is a value: With returns a new one, and nothing that it points to is ever changed. A job that
// does not exist has only its Ref.
type Job struct {
	events.Ref
	events.Position
	Log        []*events.Entry
	Submission *events.Submission
	Start      *events.Start
	Saves      []*events.Saved
	Base       *events.Base
	Runs       []*events.Run
	// Result, Attempt and Seal are the latest of each.
	Result  *events.Result
	Attempt *events.Attempt
	Seal    *events.Seal
	Cleanup *events.Cleanup
	Receipt *events.Blob

	commands commands
	// layers are what the steps left, of which the open step made the last own.
	layers []events.Blob
	own    int
}

// With returns the job after one more entry.
func (j Job) With(e *events.Entry) Job {
	j.Position = e.Position
	j.Log = extend(j.Log, e)
	if e.Request != nil && e.Request.Submit != nil {
		j.Submission = e.Request.Submit
	}
	if e.Start != nil {
		j.Start, j.Submission = e.Start, startingFrom(e.Start, *j.Submission)
	}
	if e.Saved != nil {
		j.Saves = append(slices.Clip(j.Saves), e.Saved)
	}
	if e.Run != nil {
		j.Runs = extend(j.Runs, e.Run)
		if e.Run.Stage == events.StageStep && e.Run.Checkpoint.Size > 0 {
			j.layers = append(slices.Clip(j.layers), e.Run.Checkpoint)
		}
	}
	if e.Request != nil && e.Request.Command != nil {
		j.commands.add(e.Request, e.Time)
	}
	if a := e.Activity; a != nil {
		j.commands.take(a)
		if c := a.Checkpoint; c != nil && c.Layer.Size > 0 {
			j.layers, j.own = append(slices.Clip(j.layers[:len(j.layers)-c.Replaces]), c.Layer), j.own-c.Replaces+1
		}
	}
	update(&j.Base, e.Base)
	update(&j.Result, e.Result)
	update(&j.Attempt, e.Attempt)
	update(&j.Seal, e.Seal)
	update(&j.Cleanup, e.Cleanup)
	update(&j.Receipt, e.Receipt)
	return j
}

func update[T any](field **T, fact *T) {
	if fact != nil {
		*field = fact
	}
}

// Exists reports whether the job was submitted.
func (j Job) Exists() bool { return j.Submission != nil }

// Revision counts the entries of the log.
func (j Job) Revision() int { return len(j.Log) }

// Created is when the job was submitted.
func (j Job) Created() time.Time { return j.Log[0].Time }

// Updated is when the job last changed.
func (j Job) Updated() time.Time { return j.Log[len(j.Log)-1].Time }

// Queued reports whether the job is waiting for an executor.
func (j Job) Queued() bool { return j.Phase == events.PhaseExecute && j.Assignment == nil }

// Spec is the resolved job file.
func (j Job) Spec() *contract.Job { return &j.Submission.Job }

// Contract is the job's contract, with every default filled in.
func (j Job) Contract() *contract.Contract { return j.Submission.Job.Contract }

// StepAt returns a step by its place in the prelude and then steps. It reports false past the last.
func (j Job) StepAt(i int) (contract.Step, events.Stage, bool) {
	prelude, steps := j.Prelude(), j.Spec().Steps
	switch {
	case i < len(prelude)-len(j.Spec().SandboxTerms().OnResume.Steps()):
		return prelude[i], events.StageSetup, true
	case i < len(prelude):
		return prelude[i], events.StageStep, true
	case i < len(prelude)+len(steps):
		return steps[i-len(prelude)], events.StageStep, true
	default:
		return contract.Step{}, "", false
	}
}

// HasCommandsLeft reports whether any command of setup, steps or checks is unfinished.
func (j Job) HasCommandsLeft() bool { return j.Check < len(j.Spec().Checks) || j.HasStepsLeft() }

// HasStepsLeft is HasCommandsLeft without the checks.
func (j Job) HasStepsLeft() bool {
	prelude := j.Prelude()
	return slices.ContainsFunc(prelude[min(j.Step, len(prelude)):], contract.Step.Sandboxed) ||
		slices.ContainsFunc(j.Spec().Steps[max(j.Step-len(prelude), 0):], contract.Step.Sandboxed)
}

// Named returns the entry of setup, steps or checks with that name.
func (j Job) Named(name string) (contract.Step, bool) {
	for _, list := range [][]contract.Step{j.Prelude(), j.Spec().Steps, j.Spec().Checks} {
		for i := range list { // by index, since a step is large to copy
			if list[i].Name == name {
				return list[i], true
			}
		}
	}
	return contract.Step{}, false
}

// LastRun returns the latest finished try of a command, or nil.
func (j Job) LastRun(name string) *events.Run {
	for _, run := range slices.Backward(j.Runs) {
		if run.Name == name {
			return run
		}
	}
	return nil
}

// LastRuns is LastRun for every command at once.
func (j Job) LastRuns() map[string]*events.Run {
	last := make(map[string]*events.Run, len(j.Runs))
	for _, run := range j.Runs {
		last[run.Name] = run
	}
	return last
}

// Checkpoints returns the layers that the finished commands of a stage left, in order.
func (j Job) Checkpoints(stage events.Stage) []events.Blob {
	if stage == events.StageStep {
		return slices.Clip(j.layers)
	}
	var layers []events.Blob
	for _, run := range j.Runs {
		if run.Stage == stage && run.Checkpoint.Size > 0 {
			layers = append(layers, run.Checkpoint)
		}
	}
	return layers
}

// OwnLayers counts the checkpoints of the steps that the open step made.
func (j Job) OwnLayers() int { return j.own }

// Collected returns the diff and the artifacts of all the steps that have run, or nil if they were not taken.
func (j Job) Collected() *events.Result {
	for _, e := range slices.Backward(j.Log) {
		switch {
		case e.Result != nil:
			return e.Result
		case e.Run != nil && e.Run.Stage == events.StageStep:
			return nil
		}
	}
	return &events.Result{Patch: events.BlobOf(nil)}
}

// Output is what the last step to return data returned.
func (j Job) Output() json.RawMessage {
	for _, run := range slices.Backward(j.Runs) {
		if run.Stage != events.StageCheck && run.Output != nil && (run == j.LastRun(run.Name) || run.Stopped != "") {
			return run.Output
		}
	}
	return nil
}

// Requests yields each request that the job accepted.
func (j Job) Requests() iter.Seq2[time.Time, *events.Request] {
	return func(yield func(time.Time, *events.Request) bool) {
		for _, e := range j.Log {
			if e.Request != nil && !yield(e.Time, e.Request) {
				return
			}
		}
	}
}

// Tenure is an assignment from its start to its end, if it has one.
type Tenure struct {
	Attempt *events.Attempt
	Release *events.Release
}

// Tenures returns every assignment, oldest first.
func (j Job) Tenures() []Tenure {
	var tenures []Tenure
	for _, e := range j.Log {
		if e.Attempt != nil {
			tenures = append(tenures, Tenure{Attempt: e.Attempt})
		}
		if e.Release != nil {
			tenures[len(tenures)-1].Release = e.Release
		}
	}
	return tenures
}

// FailedChecks names the required checks whose latest try failed.
func (j Job) FailedChecks() []string {
	var names []string
	for _, check := range j.Spec().Checks {
		if run := j.LastRun(check.Name); run != nil && run.Failure != nil && !check.Optional() {
			names = append(names, check.Name)
		}
	}
	return names
}
