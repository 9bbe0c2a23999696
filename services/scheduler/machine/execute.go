package machine

import (
	"fmt"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// How long an executor whose lease holds may be silent. It enforces timeouts itself, so these only
// catch one that hangs.
const (
	// taskPatience is on top of a sandbox's life, for fetching a source and storing results.
	taskPatience = 30 * time.Minute
	stopPatience = time.Minute
)

func (d *decision) run(step contract.Step, stage events.Stage) bool {
	task := events.Task{Kind: events.TaskRun, Stage: stage, Name: step.Name, Try: 1}
	if last := d.LastRun(step.Name); last != nil {
		task.Try = last.Try + 1
	}
	return d.assign(task, d.Contract().Execution.SessionTimeout()+taskPatience)
}

func (d *decision) collect() bool {
	return d.assign(events.Task{Kind: events.TaskCollect}, taskPatience)
}

// assign gives a task to the job's executor, or queues the job until one claims it.
func (d *decision) assign(task events.Task, patience time.Duration) bool {
	d.Phase = events.PhaseExecute
	if a := d.Assignment; a != nil {
		task.Since = d.now
		d.Assignment = &events.Assignment{Executor: a.Executor, Epoch: a.Epoch, Task: task, Deadline: d.now.Add(patience)}
	}
	return true
}

// release ends the assignment: at once if the executor holds nothing, else by telling it to let go.
func (d *decision) release() bool {
	switch {
	case d.Assignment == nil:
		return false
	case d.clear:
		d.unassign(nil)
		return false
	default:
		return d.assign(events.Task{Kind: events.TaskRelease}, stopPatience)
	}
}

func (d *decision) unassign(fault *events.Failure) {
	d.entry.Release = &events.Release{Epoch: d.Assignment.Epoch, Fault: fault, Confirmed: d.clear}
	d.Assignment = nil
	if d.Outcome != nil {
		// A job that is over does not queue again for the sake of its diff.
		d.Uncollected = false
	}
}

func (d *decision) progress(p *work.Progress) {
	d.clear = p.Clear
	if d.Base == nil {
		d.entry.Base = p.Base
	}
	switch {
	case !answers(p, d.Assignment.Task):
		d.lose(overstep(), nil)
		return
	case p.Fault != nil && p.Run == nil:
		d.leave() // there was no sandbox, so no command is lost
		d.fault(p.Fault, nil)
		return
	case p.Fault != nil:
		d.lose(p.Fault, p.Run)
		return
	}
	d.leave()
	switch {
	case p.Run != nil && d.Live():
		d.stopped(*p.Run)
	case p.Run != nil:
		d.ran(*p.Run)
	case p.Result != nil:
		d.entry.Result, d.Uncollected = p.Result, false
		d.record("collected")
	default:
		d.record("released")
	}
	if p.Failure != nil {
		d.Uncollected = false
		d.end(p.Failure.Reason, "%s", p.Failure.Message)
	}
	if p.Leaving || p.Run == nil && p.Result == nil {
		d.unassign(nil)
	}
	d.advance()
}

// answers reports whether progress is about a task. Any other could finish a step that no executor may,
// such as an approval.
func answers(p *work.Progress, t events.Task) bool {
	if r := p.Run; r != nil {
		return t.Kind == events.TaskRun && r.Stage == t.Stage && r.Name == t.Name && r.Try == t.Try
	}
	return p.Result == nil || t.Kind == events.TaskCollect
}

// ran takes in a command that ended, and settles whether it is finished or runs again.
func (d *decision) ran(run events.Run) {
	step, _ := d.Named(run.Name)
	kind := string(run.Stage) + "_finished"
	switch {
	case d.Outcome != nil:
		run.Checkpoint = events.Blob{}
	case run.Failure == nil:
		d.finished(run)
	case d.runsAgain(step, run):
		run.Checkpoint = events.Blob{}
	case run.Stage == events.StageCheck:
		d.finished(run)
	default:
		// What a failed step did to the workspace is still worth a reviewer's look.
		d.Uncollected = run.Stage == events.StageStep && run.Checkpoint.Digest != ""
		d.end(run.Failure.Reason, "%s", run.Failure.Message)
	}
	if f := run.Failure; f != nil && f.Reason.State() == events.TimedOut {
		kind = string(f.Reason)
	}
	d.entry.Run = &run
	d.record(kind)
}

func (d *decision) finished(run events.Run) {
	switch {
	case run.Stage != events.StageCheck:
		d.Uncollected = d.Uncollected || run.Stage == events.StageStep
		d.nextStep()
	case d.Rerun != "":
		d.Rerun, d.Failures = "", 0
	default:
		d.Check, d.Failures = d.Check+1, 0
	}
}

// runsAgain gives a failed command another try if it has one.
func (d *decision) runsAgain(step contract.Step, run events.Run) bool {
	if run.Failure.Reason == events.ReasonStopped {
		return true // its executor was shut down
	}
	if run.Stage != events.StageCheck && d.pauses(contract.ScopeExpansion) {
		d.Wanted = wanted(run, d.Granted, d.Submission.Ceiling)
	}
	if len(d.Wanted) > 0 {
		return true
	}
	d.Failures++
	return d.Failures <= step.Retries && run.Failure.Reason != events.ReasonSandboxTimeout
}

func wanted(run events.Run, granted []string, most *events.Ceiling) []string {
	var hosts []string
	for _, b := range run.Blocked {
		if entry := ceiling.Grantable(most, b); entry != "" && !slices.Contains(granted, entry) && !slices.Contains(hosts, entry) {
			hosts = append(hosts, entry)
		}
	}
	return hosts
}

// lose ends an assignment that the platform failed. Whatever is known of its command is kept.
func (d *decision) lose(fault *events.Failure, partial *events.Run) {
	if d.Live() {
		d.loseSandbox(fault)
	}
	d.fault(fault, partial)
}

func (d *decision) fault(fault *events.Failure, partial *events.Run) {
	a := d.Assignment
	if d.Live() {
		d.Uncollected = true // its checkpoints stand
	}
	if a.Task.Kind == events.TaskRun {
		run := events.Run{Stage: a.Task.Stage, Name: a.Task.Name, Try: a.Task.Try, Epoch: a.Epoch, Started: a.Task.Since}
		if partial != nil {
			run = *partial
		}
		run.Failure, run.Checkpoint = fault, events.Blob{}
		d.entry.Run = &run
	}
	if a.Task.Kind != events.TaskRelease {
		d.Faults++
	}
	if d.Faults >= d.Contract().Control.MaxAttempts {
		d.end(fault.Reason, "%s (attempt %d of %d)", fault.Message, d.Faults, d.Contract().Control.MaxAttempts)
	}
	d.unassign(fault)
	d.record(string(fault.Reason))
	d.advance()
	if d.Phase == events.PhaseExecute {
		d.Due = d.now.Add(backoff(max(d.Faults, 1)))
	}
}

func overstep() *events.Failure {
	return &events.Failure{Reason: events.ReasonPlatformFault, Message: "the executor reported on a task that it was not given"}
}

func lost(a *events.Assignment, why string) *events.Failure {
	return &events.Failure{Reason: events.ReasonExecutorLost, Message: fmt.Sprintf("the executor %s %s", a.Executor, why)}
}
