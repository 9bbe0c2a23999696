// Package explain puts a job or a contract into words for a reviewer: where each part runs, and how it
// answers ten questions about long-running agent work.
package explain

import (
	"fmt"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/contract"
)

// Explanation is all that is said of a file.
type Explanation struct {
	Parts     []Part   `json:"parts"`
	Checklist []Answer `json:"checklist"`
}

// Part is one thing that happens in a job.
type Part struct {
	Name string `json:"name"`
	// Plane is control, execution or evidence.
	Plane string `json:"plane"`
	What  string `json:"what"`
}

// Answer is the reply to one question. Warnings say where it is weak.
type Answer struct {
	Question string   `json:"question"`
	Answer   string   `json:"answer"`
	Warnings []string `json:"warnings,omitempty"`
}

func (a *Answer) warn(weak bool, format string, args ...any) {
	if weak {
		a.Warnings = append(a.Warnings, fmt.Sprintf(format, args...))
	}
}

type subject struct {
	contract.Job
	config *config.Config
}

// Job explains a job or a bare contract under the operator's config.
func Job(job contract.Job, c *config.Config) Explanation {
	s := subject{Job: job.WithDefaults(), config: c}
	return Explanation{Parts: s.parts(), Checklist: []Answer{
		s.trust(), s.recovery(), s.detachment(), s.idempotency(), s.credentials(),
		s.network(), s.persistence(), s.pinning(), s.evidence(), s.failure(),
	}}
}

func (s subject) parts() []Part {
	parts := []Part{{"admission", "control", "intake checks the caller, the inputs and the contract"}}
	if s.Source != nil {
		parts = append(parts, Part{"source", "execution", "the executor makes it /workspace"})
	}
	sandbox := s.SandboxTerms()
	if s.Contract.Execution.Persistent || sandbox.Snapshot != "" {
		parts = append(parts, Part{"start", "control", "the scheduler finds the snapshot to start from, once no other job has the sandbox"})
	}
	for _, step := range sandbox.OnCreate.Steps() {
		parts = append(parts, Part{"on_create " + step.Name, "execution", "in a new sandbox only, outside the diff: " + step.Run.String()})
	}
	for _, step := range s.Setup {
		parts = append(parts, Part{"setup " + step.Name, "execution", "in the sandbox, outside the diff: " + step.Run.String()})
	}
	for _, step := range sandbox.OnResume.Steps() {
		parts = append(parts, Part{"on_resume " + step.Name, "execution", "in a resumed sandbox only: " + step.Run.String()})
	}
	for _, step := range s.Steps {
		parts = append(parts, stepPart(step))
	}
	switch {
	case len(s.Steps) == 0:
		parts = append(parts, Part{"a job's commands", "execution", "in a sandbox, within this contract"})
	case s.runsCode():
		parts = append(parts, Part{"diff", "execution", "the executor works it out, outside the sandbox"})
	}
	for _, check := range s.Checks {
		parts = append(parts, Part{"check " + check.Name, "execution", "in a fresh sandbox, on the diff: " + check.Run.String()})
	}
	if s.Contract.Execution.Persistent {
		parts = append(parts, Part{"snapshot", "control", "the scheduler keeps the sandbox's files, less the job's placeholders and CA"})
	}
	parts = append(parts, Part{"seal", "evidence", "all of the above is stored and signed"})
	if s.reviewed() {
		parts = append(parts, Part{"review", "control", "the job waits, holding nothing, for an approval of that seal"})
	}
	if s.Promote != nil {
		parts = append(parts, Part{"promote", "control", "the scheduler calls the action " + s.Promote.Action})
	}
	return append(parts,
		Part{"cleanup", "control", "the end of every sandbox and grant is confirmed"},
		Part{"receipt", "evidence", "the outcome is stored and signed"})
}

func stepPart(step contract.Step) Part {
	part := Part{Name: "step " + step.Name, Plane: "control"}
	switch {
	case step.Open:
		part.Plane, part.What = "execution", "in the sandbox: any commands that are sent, until it is closed"
	case step.Sandboxed():
		part.Plane, part.What = "execution", "in the sandbox: "+step.Run.String()
	case step.Approval != "":
		part.What = "waits for a reviewer, after a seal: " + step.Approval
	case step.Action != "":
		part.What = "the scheduler calls the action " + step.Action + ", after a seal"
	case step.WaitFor != "":
		part.What = "waits for the signal " + step.WaitFor
	default:
		part.What = "sleeps for " + step.Sleep.String()
	}
	return part
}
