package machine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// open is begin for an open step. Each of its sandboxes is one try, and it is over only once it is closed.
func (d *decision) open(step contract.Step) bool {
	switch o := &d.Opening; {
	case o.Expired && d.Uncollected:
		return d.collect()
	case o.Expired:
		d.end(events.ReasonMaxLifetime, "%s", overdue(step))
		d.advance()
		return true
	case o.Closed:
		d.coverCommands()
		return false
	case len(d.Wanted) > 0:
		why := fmt.Sprintf("%s asks to reach %s", step.Name, strings.Join(d.Wanted, ", "))
		return d.seal() || d.review(events.Wait{Step: step.Name, Why: why, Hosts: d.Wanted}, 0)
	case o.Stopped != "" && len(d.Unfinished()) == 0:
		return d.awaitCommand(step)
	default:
		o.Stopped = ""
		return d.reacquire() || d.run(step, events.StageStep)
	}
}

func (d *decision) awaitCommand(step contract.Step) bool {
	why := fmt.Sprintf("the sandbox has stopped (%s), and the next command resumes it", d.Opening.Stopped)
	return d.release() || d.save(events.SaveStop) || d.wait(events.Wait{For: events.ForCommand, Step: step.Name, Why: why}, 0)
}

func overdue(step contract.Step) string {
	return step.Name + " was still open when the sandbox's max_lifetime was up"
}

// atOpenStep reports whether the open step is the first unfinished one.
func (d *decision) atOpenStep() bool {
	step, _, _ := d.StepAt(d.Step)
	return step.Open
}

// reconsider starts a new turn for an open step that nobody works on. Any other is looked at when that work ends.
func (d *decision) reconsider() {
	if d.atOpenStep() && (d.Queued() || d.awaits(events.ForCommand) || d.awaits(events.ForApproval)) {
		d.advance()
	}
}

func (d *decision) activity() *events.Activity {
	if d.entry.Activity == nil {
		d.entry.Activity = &events.Activity{}
	}
	return d.entry.Activity
}

// endCommands ends those up to a number that have not ended.
func (d *decision) endCommands(through int, reason events.Reason, message string) {
	for _, n := range d.Unfinished() {
		if n <= through {
			a := d.activity()
			a.Ends = append(a.Ends, events.CommandEnd{Number: n, Failure: &events.Failure{Reason: reason, Message: message}})
		}
	}
}

// dropCommands sees to it, whatever the event was, that no command waits for a sandbox that will never come.
func (d *decision) dropCommands() {
	if d.Closed() && !d.Live() {
		why := "the job took no more commands before this one could start"
		if d.Outcome != nil && d.Outcome.Message != "" {
			why += ": " + d.Outcome.Message
		}
		d.endCommands(d.CommandCount(), events.ReasonNotStarted, why)
	}
}

// coverCommands asks for a new seal if the last lacks something of the open step that no assignment followed, such
// as a command that never started. It reports whether one is needed.
func (d *decision) coverCommands() bool {
	if !d.Sealed {
		return true
	}
	sealed := len(d.Log) - 1
	for d.Log[sealed].Seal == nil {
		sealed--
	}
	since := d.Log[d.Log[sealed-1].Position.Turn:]
	if len(d.Unfinished()) > 0 || slices.ContainsFunc(since, func(e *events.Entry) bool { return e.Activity != nil }) {
		d.unseal()
	}
	return !d.Sealed
}

// heard logs what the executor of an open step did, once.
func (d *decision) heard(a *work.Activity) {
	if !d.Live() || a.Serial != d.Opening.Heard+1 {
		return
	}
	c, run := a.Checkpoint, a.Resumed
	if c != nil && (c.Replaces < 0 || c.Replaces > d.OwnLayers()) || run != nil && !d.resumes(run) {
		d.lose(overstep(), nil)
		return
	}
	d.Opening.Heard++
	if d.Base == nil {
		d.entry.Base = a.Base
	}
	d.activity().Checkpoint, d.entry.Run = c, run
	awaited := slices.Clone(d.Unfinished())
	for _, end := range a.Ends {
		if i := slices.Index(awaited, end.Number); i >= 0 {
			awaited = slices.Delete(awaited, i, i+1)
			d.entry.Activity.Ends = append(d.entry.Activity.Ends, end)
		}
	}
	switch {
	case run != nil:
		d.record("resume_finished")
	case c != nil:
		d.record("checkpointed")
	default:
		d.record("commands_ended")
	}
}

func (d *decision) resumes(run *events.Run) bool {
	return run.Stage == events.StageResume && slices.ContainsFunc(d.Spec().SandboxTerms().OnResume.Steps(), func(s contract.Step) bool { return s.Name == run.Name })
}

// onResume is what the present try of the open step starts with: nothing, unless it goes on from an earlier sandbox.
func onResume(j job.Job) (hooks []work.Hook) {
	if !j.ResumesOpen() && j.OwnLayers() == 0 && !slices.ContainsFunc(j.Runs, func(r *events.Run) bool { return r.Stopped != "" }) {
		return nil
	}
	for _, step := range j.Spec().SandboxTerms().OnResume.Steps() {
		hooks = append(hooks, work.Hook{Step: step, Try: cmp.Or(j.LastRun(step.Name), &events.Run{}).Try + 1})
	}
	return hooks
}

// leave takes in that an executor gave up the open step in good order. It has reported the end of every command
// that it started, so the others are still to run.
func (d *decision) leave() {
	if o := &d.Opening; o.Stopping {
		d.endCommands(o.Through, events.ReasonNotStarted, "the sandbox was stopped before the command could start")
		o.Stopped, o.Stopping, o.Through = events.ReasonStopped, false, 0
	}
}

// stopped is ran for an open step.
func (d *decision) stopped(run events.Run) {
	run.Checkpoint = events.Blob{} // its checkpoints came as activity
	d.Uncollected = d.Outcome == nil
	d.Opening.Stopped = cmp.Or(run.Stopped, events.ReasonStopped)
	if run.Failure != nil {
		d.end(run.Failure.Reason, "%s", run.Failure.Message)
		if run.Failure.Reason == events.ReasonOutOfDisk {
			d.activity().RolledBack = true // no checkpoint could hold the last changes
		}
	}
	d.entry.Run = &run
	if d.Closed() {
		d.record("step_finished")
	} else {
		d.record("sandbox_stopped")
	}
}

// loseSandbox gives up all that an executor may have started, since none of it may run twice.
func (d *decision) loseSandbox(fault *events.Failure) {
	d.endCommands(d.CommandCount(), events.ReasonExecutorLost, "nobody knows how far the command came, and it is not run again: "+fault.Message)
	d.activity().RolledBack = true
	d.Opening.Stopped, d.Opening.Stopping, d.Opening.Through = fault.Reason, false, 0
}

// expire closes an open step whose time is up. Its diff is still taken.
func (d *decision) expire() {
	d.record(string(events.ReasonMaxLifetime))
	if !d.atOpenStep() {
		step, _ := d.Spec().OpenStep()
		d.interrupt(events.ReasonMaxLifetime, "%s", overdue(step))
		return
	}
	d.Opening.Closed, d.Opening.Expired, d.Wanted = true, true, nil
	d.reconsider()
}

// brief is nil unless an executor has the open step.
func brief(j job.Job) *work.Brief {
	if !j.Live() {
		return nil
	}
	b := &work.Brief{Job: j.Ref, Turn: j.Turn, Revision: j.Revision(), Sent: j.CommandCount(), Network: j.NetworkChanges(), Opening: j.Opening}
	for _, n := range j.Unfinished() {
		command, _ := j.Command(n)
		b.Commands = append(b.Commands, command)
	}
	return b
}
