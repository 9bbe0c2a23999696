package ceiling

import (
	"cmp"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// A ceiling refuses a term that a job states, and sets one that it leaves out. This file keeps the two apart,
// which a job with its defaults no longer does.

// Stated takes out of a resolved job the defaults that a ceiling may replace. written is the contract as its
// author left it, or nil. WithDefaults gives the resolved job back.
func Stated(resolved contract.Job, written *contract.Contract) contract.Job {
	stated := askedOf(contract.Job{Timeout: resolved.Timeout, Sandbox: resolved.Sandbox, Contract: cmp.Or(written, &contract.Contract{})})
	return withAsked(resolved, stated)
}

// Original returns an admitted job as it was stated. Of a job that met no ceiling, a term that has its default is
// taken to have been left out.
func Original(s *events.Submission) contract.Job {
	job := withAsked(s.Job, originalTerms(s))
	if s.DefaultImage {
		job.Contract.Execution.Image = ""
	}
	return job
}

func originalTerms(s *events.Submission) events.Asked {
	if s.Ceiling != nil {
		return s.Ceiling.Asked
	}
	a, usual := askedOf(s.Job), askedOf(contract.Job{}.WithDefaults())
	forget(&a.Isolation, usual.Isolation)
	forget(&a.Limits.LogSize, usual.Limits.LogSize)
	forget(&a.Limits.ArtifactSize, usual.Limits.ArtifactSize)
	forget(&a.Limits.DiffSize, usual.Limits.DiffSize)
	forget(&a.SessionTimeoutSeconds, usual.SessionTimeoutSeconds)
	forget(&a.MaxAttempts, usual.MaxAttempts)
	forget(&a.Destination, usual.Destination)
	return a
}

func forget[T comparable](term *T, usual T) {
	if *term == usual {
		*term = *new(T)
	}
}

func askedOf(j contract.Job) events.Asked {
	control, execution, evidence := j.Contract.Control, j.Contract.Execution, j.Contract.Evidence
	return events.Asked{
		Timeout: j.Timeout, MaxAttempts: control.MaxAttempts, PauseBefore: control.PauseBefore,
		Isolation: execution.Isolation, Resources: execution.Resources, Limits: execution.Limits,
		SessionTimeoutSeconds: execution.SessionTimeoutSeconds, DenyRules: len(execution.Network.Deny),
		PromoteIf: evidence.PromoteIf, Destination: evidence.Destination, RetainDays: evidence.RetainDays,
		Sandbox: lifetimesOf(j),
	}
}

func withAsked(j contract.Job, a events.Asked) contract.Job {
	j.Contract = new(*j.Contract)
	control, execution, evidence := &j.Contract.Control, &j.Contract.Execution, &j.Contract.Evidence
	j.Timeout, control.MaxAttempts, control.PauseBefore = a.Timeout, a.MaxAttempts, a.PauseBefore
	execution.Isolation, execution.Resources, execution.Limits = a.Isolation, a.Resources, a.Limits
	execution.SessionTimeoutSeconds = a.SessionTimeoutSeconds
	execution.Network.Deny = append([]contract.NetworkRule(nil), execution.Network.Deny[:a.DenyRules]...)
	evidence.PromoteIf, evidence.Destination, evidence.RetainDays = a.PromoteIf, a.Destination, a.RetainDays
	return withLifetimes(j, a.Sandbox)
}
