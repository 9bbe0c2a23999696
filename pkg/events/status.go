package events

import (
	"encoding/json"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
)

// Status is the document that callers and dashboards read.
type Status struct {
	ID     string `json:"id"`
	Tenant string `json:"tenant"`
	Name   string `json:"name,omitempty"`
	// Revision grows with each change.
	Revision int   `json:"revision"`
	State    State `json:"state"`
	Phase    Phase `json:"phase"`
	// Reason says why the job does not succeed or, while it is queued, what it lacks. Message says the same for people.
	Reason     Reason   `json:"reason"`
	Message    string   `json:"message"`
	WaitingFor WaitKind `json:"waiting_for"`
	Wait       *Wait    `json:"wait,omitempty"`
	// Attempt is 0 until an executor takes the job, and grows each time the platform fails.
	Attempt int               `json:"attempt"`
	Region  string            `json:"region"`
	Driver  string            `json:"driver"`
	Labels  map[string]string `json:"labels"`
	// Output is what the last step to write $TRIPLANE_OUTPUT wrote.
	Output json.RawMessage `json:"output"`
	// EvidenceDigest is that of the latest run.dsse.json.
	EvidenceDigest string `json:"evidence_digest"`
	ReceiptDigest  string `json:"receipt_digest,omitempty"`

	// Setup has the sandbox's hooks too: on_create before the job's own setup, and on_resume after it.
	Setup  []StepStatus `json:"setup,omitempty"`
	Steps  []StepStatus `json:"steps"`
	Checks []StepStatus `json:"checks"`
	Diff   *DiffStat    `json:"diff,omitempty"`
	// Open is set for a job that has an open step.
	Open *OpenStatus `json:"open,omitempty"`
	// Actions has the latest try of each write to another system.
	Actions []Action  `json:"actions,omitempty"`
	Blocked []Blocked `json:"blocked,omitempty"`
	// Warnings names limits that were not enforced or were reached, and cleanup that was not confirmed.
	Warnings []string `json:"warnings,omitempty"`

	// SubmittedBy is the caller who submitted the job.
	SubmittedBy string `json:"submitted_by,omitempty"`
	// Sandbox is absent unless the job starts from a snapshot, or keeps its sandbox.
	Sandbox *Lineage `json:"sandbox,omitempty"`
	// Image is absent for the host image.
	Image *Image `json:"image,omitempty"`
	// Pool, Isolation and Runtime are those of the latest attempt, as Region and Driver are.
	Pool      string             `json:"pool,omitempty"`
	Isolation contract.Isolation `json:"isolation,omitempty"`
	Runtime   string             `json:"runtime,omitempty"`
	Failover  *Failover          `json:"failover,omitempty"`
	// QueuedMS is how long the job waited for its first executor. It is absent until it has had one.
	QueuedMS *int64 `json:"queued_ms,omitempty"`
	// Cost is absent until the job has run in a pool that has rates.
	Cost *Cost `json:"cost,omitempty"`

	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
}

// Settled reports whether the job has ended or waits for a person, so that watching it is over.
// A wait whose time is up is about to end by itself.
func (s Status) Settled() bool {
	expired := s.Wait != nil && !s.Wait.Until.IsZero() && time.Now().After(s.Wait.Until)
	return s.State.Final() || s.WaitingFor.Person() && !expired
}

// StepStatus is the state of one entry of setup, steps or checks.
type StepStatus struct {
	Name string `json:"name"`
	// State is a job's State, Pending or Skipped.
	State    State `json:"state"`
	ExitCode *int  `json:"exit_code"`
	// Tries counts the times that the command was started. Each try has its own logs.
	Tries     int    `json:"tries,omitempty"`
	Reason    Reason `json:"reason,omitempty"`
	Message   string `json:"message,omitempty"`
	ElapsedMS int64  `json:"elapsed_ms,omitempty"`
	// StdoutCut counts the bytes of stdout that were over log_size.
	StdoutCut int64 `json:"stdout_cut,omitempty"`
	// Cached is set for a setup command that did not run, because its result came from the cache.
	Cached *CacheHit `json:"cached,omitempty"`
	// Optional marks a check that the job may fail.
	Optional bool `json:"optional,omitempty"`
}

// State is how far a job or a step has come.
type State string

// The states of a job.
const (
	Queued    State = "queued"
	Running   State = "running"
	Waiting   State = "waiting"
	Finishing State = "finishing"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	TimedOut  State = "timed_out"
	Rejected  State = "rejected"
)

// States lists the states of a job.
var States = []State{Queued, Running, Waiting, Finishing, Succeeded, Failed, Cancelled, TimedOut, Rejected}

// States that only a step has.
const (
	Pending State = "pending"
	Skipped State = "skipped"
)

// Final reports whether a job in this state has its receipt, and will never change again.
func (s State) Final() bool {
	return s == Succeeded || s == Failed || s == Cancelled || s == TimedOut || s == Rejected
}

// Outcome is how a job ends.
type Outcome struct {
	State   State  `json:"state"`
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// Failure is why something did not succeed.
type Failure struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

func (f *Failure) Error() string { return f.Message }

// Reason is the stable code of a failure.
type Reason string

// The reasons that services share. The manual lists them all.
const (
	ReasonSetupFailed        Reason = "setup_failed"
	ReasonStepFailed         Reason = "step_failed"
	ReasonCheckFailed        Reason = "check_failed"
	ReasonOutOfMemory        Reason = "out_of_memory"
	ReasonOutOfDisk          Reason = "out_of_disk"
	ReasonOutOfProcesses     Reason = "out_of_processes"
	ReasonInvalidOutput      Reason = "invalid_output"
	ReasonOutOfScope         Reason = "out_of_scope"
	ReasonSecretWithheld     Reason = "secret_withheld"
	ReasonEvidenceIncomplete Reason = "evidence_incomplete"
	ReasonUnenforceable      Reason = "unenforceable"
	ReasonActionFailed       Reason = "action_failed"
	ReasonExecutorLost       Reason = "executor_lost"
	ReasonPlatformFault      Reason = "platform_fault"
	ReasonDeadLetter         Reason = "dead_letter"
	ReasonStopped            Reason = "stopped"
	ReasonCancelled          Reason = "cancelled"
	ReasonRejected           Reason = "rejected"
	ReasonStepTimeout        Reason = "step_timeout"
	ReasonSandboxTimeout     Reason = "sandbox_timeout"
	ReasonJobTimeout         Reason = "job_timeout"
	ReasonApprovalExpired    Reason = "approval_expired"
)

// State is the state in which this reason leaves a job or a step.
func (r Reason) State() State {
	switch r {
	case ReasonSandboxExpired, ReasonStepTimeout, ReasonSandboxTimeout, ReasonJobTimeout, ReasonApprovalExpired, ReasonCommandTimeout, ReasonMaxLifetime:
		return TimedOut
	case ReasonCancelled, ReasonStopped, ReasonIdleTimeout, ReasonDrained:
		return Cancelled
	case ReasonRejected:
		return Rejected
	default:
		return Failed
	}
}
