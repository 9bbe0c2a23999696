package mcptools

import (
	"context"
	"errors"
	"slices"

	"github.com/triplane-run/triplane/pkg/events"
)

// jobResult is the part of a status that an agent has a use for.
type jobResult struct {
	ID             string           `json:"id" jsonschema:"The job's id, which names its sandbox too"`
	State          events.State     `json:"state"`
	WaitingFor     events.WaitKind  `json:"waiting_for,omitempty"`
	Reason         events.Reason    `json:"reason,omitempty"`
	Message        string           `json:"message,omitempty"`
	Steps          []stepResult     `json:"steps,omitempty"`
	Checks         []stepResult     `json:"checks,omitempty"`
	Diff           *events.DiffStat `json:"diff,omitempty"`
	Output         string           `json:"output,omitempty" jsonschema:"The JSON that a step wrote to $TRIPLANE_OUTPUT"`
	Blocked        []events.Blocked `json:"blocked,omitempty" jsonschema:"What the network refused"`
	Warnings       []string         `json:"warnings,omitempty"`
	RolledBack     int              `json:"rolled_back,omitempty" jsonschema:"How many commands' changes were lost with an executor"`
	EvidenceDigest string           `json:"evidence_digest,omitempty"`
	Next           string           `json:"next" jsonschema:"What can be done now"`
}

type stepResult struct {
	Name     string       `json:"name"`
	State    events.State `json:"state"`
	ExitCode *int         `json:"exit_code,omitempty"`
	Message  string       `json:"message,omitempty"`
}

func resultOf(s events.Status) jobResult {
	r := jobResult{
		ID: s.ID, State: s.State, WaitingFor: s.WaitingFor, Reason: s.Reason, Message: s.Message, Diff: s.Diff, Blocked: s.Blocked,
		Steps: stepResults(slices.Concat(s.Setup, s.Steps)), Checks: stepResults(s.Checks), Warnings: s.Warnings, EvidenceDigest: s.EvidenceDigest,
	}
	if string(s.Output) != "null" {
		r.Output = string(s.Output)
	}
	if s.Open != nil {
		r.RolledBack = s.Open.RolledBack
	}
	switch {
	case s.State.Final():
		r.Next = "The job has ended. job_evidence has its patch and its logs."
	case s.WaitingFor == events.ForApproval:
		r.Next = "The job waits for a person, who can run: triplane approve " + s.ID
	case s.WaitingFor.Person():
		r.Next = "The job waits for a person."
	case s.Open != nil && !s.Open.Closed:
		r.Next = "The sandbox takes commands. Call sandbox_close when the work is done."
	default:
		r.Next = "The job is still at work: call job_status."
	}
	return r
}

func stepResults(steps []events.StepStatus) (results []stepResult) {
	for _, s := range steps {
		results = append(results, stepResult{Name: s.Name, State: s.State, ExitCode: s.ExitCode, Message: s.Message})
	}
	return results
}

// settle follows a job from a status until it needs somebody, or the agent has waited long enough.
func (t tools) settle(ctx context.Context, w waiting, latest events.Status) (jobResult, error) {
	ctx, cancel := context.WithTimeout(ctx, w.patience())
	defer cancel()
	known := latest.Warnings
	for status, err := range t.api.Watch(ctx, latest.ID) {
		if errors.Is(err, context.DeadlineExceeded) {
			break
		}
		if err != nil {
			return jobResult{}, err
		}
		if latest = status; status.Settled() || status.Ready() {
			break
		}
	}
	latest.Warnings = slices.Compact(slices.Sorted(slices.Values(slices.Concat(known, latest.Warnings))))
	return resultOf(latest), nil
}

type submitArgs struct {
	jobArgs
	waiting
}

func (t tools) submit(ctx context.Context, args submitArgs) (jobResult, error) {
	job, warnings, err := t.describe(args.jobArgs)
	if err != nil {
		return jobResult{}, err
	}
	status, err := t.send(ctx, job, warnings, t.api.Submit)
	if err != nil {
		return jobResult{}, err
	}
	return t.settle(ctx, args.waiting, status)
}

type statusArgs struct {
	JobID string `json:"job_id"`
	waiting
}

func (t tools) status(ctx context.Context, args statusArgs) (jobResult, error) {
	status, err := t.api.Status(ctx, args.JobID)
	if err != nil {
		return jobResult{}, err
	}
	return t.settle(ctx, args.waiting, status)
}

func (t tools) cancel(ctx context.Context, args statusArgs) (jobResult, error) {
	status, err := t.api.Cancel(ctx, args.JobID, events.Cancel{Comment: "by an agent"})
	if err != nil {
		return jobResult{}, err
	}
	return t.settle(ctx, args.waiting, status)
}
