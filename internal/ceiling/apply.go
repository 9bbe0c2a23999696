package ceiling

import (
	"cmp"
	"slices"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Apply returns a job that Judge passed as it will run, and the record of that. Where the job is silent the
// ceiling's bound takes the default's place, and the ceiling's approvals and deny rules are added.
func (c *Ceiling) Apply(stated contract.Job) (contract.Job, *events.Ceiling) {
	stated = stated.ExpandSets()
	asked, job := askedOf(stated), stated.WithDefaults()
	control, execution, evidence := &job.Contract.Control, &job.Contract.Execution, &job.Contract.Evidence

	if Sandboxed(job) {
		execution.Isolation = cmp.Or(asked.Isolation, c.Isolation, execution.Isolation)
	}
	own, most := asked.Resources, c.Resources
	execution.Resources = contract.Resources{
		CPU: cmp.Or(own.CPU, most.CPU), Memory: cmp.Or(own.Memory, most.Memory),
		Disk: cmp.Or(own.Disk, most.Disk), Processes: cmp.Or(own.Processes, most.Processes),
	}
	job.Timeout = cmp.Or(asked.Timeout, c.Timeout)
	lower(&execution.Limits.LogSize, c.Limits.LogSize)
	lower(&execution.Limits.ArtifactSize, c.Limits.ArtifactSize)
	lower(&execution.Limits.DiffSize, c.Limits.DiffSize)
	lower(&execution.SessionTimeoutSeconds, c.sessionSeconds())
	lower(&control.MaxAttempts, c.MaxAttempts)
	execution.Network.Deny = append(execution.Network.Deny, c.Network.Deny...)

	evidence.Destination = cmp.Or(asked.Destination, c.Stores.Destinations()[0])
	if days := c.RetainDays; days != nil {
		evidence.RetainDays = cmp.Or(asked.RetainDays, days.Min, days.Max)
	}
	c.force(job)

	record := &events.Ceiling{
		Name: c.Name, Version: c.Version, DataClass: job.Input[contract.DataClassInput], SelfApproval: on(c.SelfApproval), Asked: asked,
	}
	if n := execution.Network; n.Initial == contract.AllowAll || len(n.Allow) > 0 || slices.Contains(control.PauseBefore, contract.ScopeExpansion) {
		record.Network = c.Network.terms()
	}
	return c.boundLifetimes(job), record
}

// lower brings a default down to a bound, if there is one. What the job stated is within it already.
func lower[T cmp.Ordered](term *T, most T) { *term = min(*term, cmp.Or(most, *term)) }

func (c *Ceiling) force(job contract.Job) {
	pauses := &job.Contract.Control.PauseBefore
	for _, approval := range c.Approvals {
		if approval != Result {
			add(pauses, contract.Pause(approval))
			continue
		}
		add(&job.Contract.Evidence.PromoteIf, contract.ReviewerApproves)
		if slices.ContainsFunc(job.Steps, func(s contract.Step) bool { return s.Action != "" }) {
			add(pauses, contract.PullRequestCreation)
			add(pauses, contract.ProductionAction)
		}
	}
}

func add[T comparable](list *[]T, item T) {
	if !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}

func (c *Ceiling) sessionSeconds() int { return int(time.Duration(c.SessionTimeout) / time.Second) }

// Sandboxed reports whether a job starts a sandbox, or a bare contract would let one.
func Sandboxed(j contract.Job) bool {
	if len(j.Steps) == 0 {
		return j.Contract.Execution.Runtime != contract.FunctionRuntime
	}
	return RunsCode(j)
}

// RunsCode reports whether any of a job's setup, steps and checks needs a sandbox.
func RunsCode(j contract.Job) bool {
	return slices.ContainsFunc(slices.Concat(j.Setup, j.Steps, j.Checks), contract.Step.Sandboxed)
}
