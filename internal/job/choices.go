package job

import (
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Choices lists the requests that the job would take from somebody. The scheduler refuses by the same rules.
func (j Job) Choices() []events.Choice {
	if j.Outcome != nil {
		return nil
	}
	var all []events.Choice
	switch {
	case j.Wait == nil:
	case j.Wait.For == events.ForApproval:
		approve := events.Choice{Verb: "approve"}
		if refusal := j.RefuseApproval(); refusal != nil {
			approve.Barred = refusal.Message
		}
		all = append(all, events.Choice{Verb: "reject"}, approve)
	case j.Wait.For == events.ForResolution:
		all = append(all, events.Choice{Verb: "resolve"})
	}
	for _, check := range j.Spec().Checks {
		if j.RefuseRerun(check.Name) == nil {
			all = append(all, events.Choice{Verb: "rerun", Name: check.Name})
		}
	}
	for _, step := range j.Spec().Steps {
		signal := events.Choice{Verb: "signal", Name: step.WaitFor}
		if step.WaitFor != "" && j.RefuseSignal(step.WaitFor) == nil && !slices.Contains(all, signal) {
			all = append(all, signal)
		}
	}
	return append(all, events.Choice{Verb: "cancel"})
}

// RefuseApproval says why a job that waits for a review cannot be approved, or returns nil.
func (j Job) RefuseApproval() *events.Error {
	if failed := j.FailedChecks(); len(failed) > 0 {
		return events.Refuse(events.Conflict, "a required check failed (%s): rerun it before approving", strings.Join(failed, ", "))
	}
	return nil
}

// RefuseRerun says why a check cannot run again now, or returns nil.
func (j Job) RefuseRerun(name string) *events.Error {
	switch checks := j.Spec().Checks; {
	case !slices.ContainsFunc(checks, func(c contract.Step) bool { return c.Name == name }):
		return events.Refuse(events.NotFound, "the job has no check named %q", name)
	case j.Check < len(checks) || j.Phase == events.PhaseExecute:
		return events.Refuse(events.Conflict, "the checks have not finished")
	case slices.ContainsFunc(j.Log, intendsPromotion):
		return events.Refuse(events.Conflict, "it is too late: the promotion has begun")
	default:
		return nil
	}
}

func intendsPromotion(e *events.Entry) bool {
	return e.Action != nil && e.Action.Step == events.Promotion && e.Action.Intent != nil
}

// RefuseSignal says why no step is left to take a signal, or returns nil.
func (j Job) RefuseSignal(name string) *events.Error {
	waits := 0
	for _, step := range j.Spec().Steps {
		if name != "" && step.WaitFor == name {
			waits++
		}
	}
	switch {
	case waits == 0:
		return events.Refuse(events.NotFound, "no step of the job waits for the signal %q", name)
	case len(j.Signals(name)) >= waits:
		return events.Refuse(events.Conflict, "the job already has the signal %q", name)
	default:
		return nil
	}
}
