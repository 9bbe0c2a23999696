package job

import (
	"maps"
	"slices"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// maxBlocked keeps the status small. The evidence has every denial.
const maxBlocked = 50

// Status is the job as callers see it.
func (j Job) Status() events.Status {
	spec, last := j.Spec(), j.LastRuns()
	s := events.Status{
		ID: j.ID, Tenant: j.Tenant, Name: spec.Name, Revision: j.Revision(),
		SubmittedBy: j.Log[0].Request.By, State: j.State(), Phase: j.Phase, Wait: j.Wait,
		Labels: j.labels(), Output: j.Output(), Actions: j.Actions(), Blocked: j.blocked(), Warnings: j.warnings(),
		Setup: j.preludeStatuses(last), Sandbox: j.Lineage(),
		Steps:  j.stepStatuses(spec.Steps, j.Step-len(j.Prelude()), last),
		Checks: j.stepStatuses(spec.Checks, j.Check, last),
		Image:  j.Submission.Image, Failover: j.Failover, Cost: j.cost(), Open: j.openStatus(),
		CreatedAt: j.Created().UTC(), UpdatedAt: j.Updated().UTC(),
	}
	if j.Outcome != nil {
		s.Reason, s.Message = j.Outcome.Reason, j.Outcome.Message
	}
	if j.Wait != nil {
		s.WaitingFor, s.Message = j.Wait.For, j.Wait.Why
	}
	if j.Place != nil {
		s.Reason, s.Message = j.Place.Reason, j.Place.Message
	}
	if j.Attempt != nil {
		s.Pool, s.Region, s.Driver = j.Attempt.Pool, j.Attempt.Region, j.Attempt.Driver
		s.Isolation, s.Runtime = j.Attempt.Isolation, j.Attempt.Runtime
		s.Attempt, s.QueuedMS = j.attempts(), new(j.queueing().Milliseconds())
	}
	if j.Result != nil && j.Result == j.Collected() && j.Result.Patch.Digest != "" {
		s.Diff = &j.Result.Diff
	}
	if j.Seal != nil {
		s.EvidenceDigest = j.Seal.Envelope.Digest
	}
	if j.Receipt != nil {
		s.ReceiptDigest = j.Receipt.Digest
	}
	return s
}

// State is that of the job's Status.
func (j Job) State() events.State {
	switch {
	case j.Phase == events.PhaseDone:
		return j.Outcome.State
	case j.Outcome != nil:
		return events.Finishing
	case j.Phase == events.PhaseWait || j.Phase == events.PhaseAcquire && j.Wait != nil:
		return events.Waiting
	case j.Queued() || j.Phase == events.PhaseAcquire:
		return events.Queued
	default:
		return events.Running
	}
}

// queueing is how long the job needed an executor before it had its first.
func (j Job) queueing() time.Duration {
	taken := slices.IndexFunc(j.Log, func(e *events.Entry) bool { return e.Attempt != nil })
	since := taken
	for since > 0 && j.Log[since-1].Position.Phase == events.PhaseExecute {
		since--
	}
	return max(j.Log[taken].Time.Sub(j.Log[since].Time), 0)
}

// attempts counts the first assignment and each that followed a fault. Resuming after a wait or a
// drain is no new attempt.
func (j Job) attempts() int {
	tenures, n := j.Tenures(), 1
	for _, t := range tenures[:len(tenures)-1] {
		if t.Release.Fault != nil {
			n++
		}
	}
	return n
}

func (j Job) labels() map[string]string {
	labels, c := map[string]string{}, j.Contract()
	maps.Copy(labels, j.Spec().Labels)
	for key, value := range map[string]string{"job_type": c.JobType, "business_surface": c.BusinessSurface, "owner": c.Owner} {
		if value != "" {
			labels[key] = value
		}
	}
	return labels
}

// blocked sums each step's denials over its tries.
func (j Job) blocked() []events.Blocked {
	var all []events.Blocked
	more := 0
	for _, run := range j.Runs {
		for _, b := range run.Blocked {
			more, b.More = more+b.More, 0
			switch i := slices.IndexFunc(all, func(a events.Blocked) bool {
				a.Count, a.Method, a.Path = b.Count, b.Method, b.Path
				return a == b
			}); {
			case i >= 0:
				all[i].Count += b.Count
			case len(all) < maxBlocked:
				all = append(all, b)
			default:
				more += b.Count
			}
		}
	}
	if more > 0 {
		all[len(all)-1].More = more
	}
	return all
}

// stepStatuses describes one list of steps, of which the first few are finished.
func (j Job) stepStatuses(steps []contract.Step, finished int, last map[string]*events.Run) []events.StepStatus {
	statuses := make([]events.StepStatus, len(steps))
	for i, step := range steps {
		s := events.StepStatus{Name: step.Name, State: events.Pending, Optional: step.Optional()}
		switch {
		case step.Open:
			j.describeCommand(&s, last[step.Name])
			j.describeOpen(&s, i < finished)
		case step.Sandboxed():
			j.describeCommand(&s, last[step.Name])
		case i < finished:
			s.State = events.Succeeded
		case i == finished && j.Outcome != nil && j.reached(step.Name):
			s.State, s.Reason = j.Outcome.State, j.Outcome.Reason
		}
		switch {
		case j.Wait != nil && j.Wait.Step == step.Name:
			s.State = events.Waiting
		case j.Acting != nil && j.Acting.Step == step.Name:
			s.State = events.Running
		case j.Outcome != nil && s.State == events.Pending:
			s.State = events.Skipped
		}
		statuses[i] = s
	}
	return statuses
}

func (j Job) describeCommand(s *events.StepStatus, run *events.Run) {
	if a := j.Assignment; a != nil && a.Task.Name == s.Name {
		s.State, s.Tries = events.Running, a.Task.Try
		return
	}
	if run == nil {
		return
	}
	s.State, s.Tries, s.ExitCode, s.ElapsedMS = events.Succeeded, run.Try, run.ExitCode, run.Usage.ElapsedMS
	s.StdoutCut, s.Cached = run.Stdout.Cut, run.Hit()
	if f := run.Failure; f != nil {
		s.State, s.Reason, s.Message = f.Reason.State(), f.Reason, f.Message
	}
}

// reached reports whether a step without a command ever began.
func (j Job) reached(name string) bool {
	return slices.ContainsFunc(j.Log, func(e *events.Entry) bool {
		p := e.Position
		return p.Wait != nil && p.Wait.Step == name || p.Acting != nil && p.Acting.Step == name
	})
}
