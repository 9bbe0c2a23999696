package machine_test

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// mayKeep makes a job's sandbox persistent, now and then.
func mayKeep(d dice, j *contract.Job) {
	if !d.chance(0.3) {
		return
	}
	s := j.SandboxTerms()
	s.Key, s.MaxLifetime = "shop", d.sometimes(0.2, time.Minute)
	for i := range d.IntN(3) {
		s.OnCreate = new(contract.Hooks(append(s.OnCreate.Steps(), contract.Step{Name: fmt.Sprint("create", i), Run: contract.Command{Shell: "true"}})))
	}
	if d.chance(0.6) {
		s.OnResume = &contract.Hooks{{Name: "resume", Run: contract.Command{Shell: "true"}}}
	}
	j.Sandbox, j.Contract.Execution.Persistent = &s, true
}

// keeperReport is the commands acquire and save.
func keeperReport(j job.Job, c command, r *work.Report) {
	var failure *events.Failure
	if reason := c.options["failure"]; reason != "" {
		failure = &events.Failure{Reason: events.Reason(reason), Message: "the store says no"}
	}
	switch {
	case c.verb == "save":
		r.Saved = &events.Saved{Failure: failure}
		if failure == nil && j.Exists() && j.Attempt != nil && j.SandboxCreated() {
			r.Saved.Snapshot = &events.Snapshot{ID: fmt.Sprint("snap", j.Turn), Size: int64(j.Revision())}
		}
	case failure != nil:
		r.Acquired = &work.Acquired{Failure: failure}
	case c.has("held"):
		r.Acquired = &work.Acquired{Held: "another job has it"}
	default:
		start := &events.Start{Sandbox: j.Spec().SandboxKey(), Resumed: c.has("resumed")}
		if life := j.Spec().SandboxTerms().MaxLifetime; life > 0 {
			start.EndsAt = j.Created().Add(time.Duration(life))
		}
		if start.Resumed {
			start.Setup, start.Work = []events.Blob{{Digest: "prepared", Size: 1}}, []events.Blob{{Digest: "work", Size: 1}}
		}
		r.Acquired = &work.Acquired{Start: start}
	}
}

// keep is the keeper.
func (w *world) keep(j job.Job) {
	line := pick(w.dice, "acquire", "acquire resumed", "acquire held")
	if j.Phase == events.PhaseSave {
		line = "save"
	}
	if w.chance(0.03) {
		line += " failure=snapshot_missing"
	}
	var r work.Report
	if keeperReport(j, parseCommand(line), &r); r.Acquired != nil && r.Acquired.Held != "" {
		w.after(w.upTo(10*time.Second), func() { w.dispatch(work.Item{Phase: j.Phase, Turn: j.Turn}) })
	}
	w.report(j.Turn, r)
}

// startingLayers are those under a command of one stage, of another.
func startingLayers(j job.Job, command, stage events.Stage) []string {
	switch start := j.Started(); {
	case stage == events.StageSetup:
		return append(digests(start.Setup), passedLayers(j, stage)...)
	case command == events.StageSetup:
		return nil
	default:
		return append(digests(start.Work), passedLayers(j, stage)...)
	}
}

func auditKeeping(before job.Job, e *events.Entry) string {
	j := before.With(e)
	if j.Spec().SandboxKey() == "" {
		return ""
	}
	left := slices.IndexFunc(j.Log, func(e *events.Entry) bool { return e.Saved != nil && e.Saved.On == events.SaveLeave })
	task := cmp.Or(j.Assignment, &events.Assignment{}).Task
	in := func(hooks []contract.Step) bool {
		return slices.ContainsFunc(hooks, func(s contract.Step) bool { return s.Name == task.Name })
	}
	switch hooks := j.Spec().SandboxTerms(); {
	case j.Start == nil && j.Assignment != nil:
		return "an executor has a job that does not hold its sandbox"
	case j.Start == nil:
	case task.Kind == events.TaskRun && task.Stage != events.StageCheck && left >= 0:
		return "a step runs after the sandbox was let go"
	case in(hooks.OnCreate.Steps()) && j.Start.Resumed, in(hooks.OnResume.Steps()) && !j.Start.Resumed:
		return "a hook runs that the start does not call for"
	case e.Saved != nil && left >= 0 && left < before.Revision():
		return "a sandbox is saved after it was let go"
	case j.Phase == events.PhaseClean && (left < 0 || int(j.Seal.Envelope.Size) <= left):
		return "checkpoints are cleaned up before a seal covers the last snapshot"
	case j.Wait != nil && j.Wait.For == events.ForApproval && j.Wait.Step == "" && left < 0:
		return "a job keeps its sandbox while its result is reviewed"
	case j.Wait != nil && j.Wait.For == events.ForCommand && !savedSinceItRan(j):
		return "a stopped sandbox has no snapshot"
	}
	return ""
}

func savedSinceItRan(j job.Job) bool {
	for _, e := range slices.Backward(j.Log) {
		if e.Saved != nil || e.Release != nil {
			return e.Saved != nil
		}
	}
	return true
}

// auditHooks says why a job's result cannot be accepted for the sake of its hooks.
func auditHooks(j job.Job) string {
	due := j.Spec().SandboxTerms().OnCreate.Steps()
	if j.Started().Resumed {
		due = j.Spec().SandboxTerms().OnResume.Steps()
	}
	for _, hook := range due {
		if run := j.LastRun(hook.Name); (run == nil || run.Failure != nil) && !j.ResumesOpen() {
			return "a result is accepted although " + hook.Name + " did not pass"
		}
	}
	return ""
}
