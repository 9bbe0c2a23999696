// Package receipt describes a job's evidence bundle, and verifies one offline.
//
// A bundle has two DSSE envelopes, each around an in-toto statement. The run is sealed after the checks,
// and is what a reviewer approves. The receipt is sealed last, and names the run. Every other file is a
// subject of one of them.
package receipt

import (
	"encoding/json"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// The files of a bundle.
const (
	RunFile     = "run.dsse.json"
	ReceiptFile = "receipt.dsse.json"
	InputsFile  = "inputs.json"
	PatchFile   = "patch.diff"
	TraceFile   = "trace.jsonl"
	NetworkFile = "network.jsonl"
	EventsFile  = "events.jsonl"
	// ArtifactsDir is followed by an artifact's path in the workspace.
	ArtifactsDir = "artifacts/"
	// CommandsDir is followed by the number of an open step's command, and .stdout or .stderr.
	CommandsDir = "commands/"
)

// The types that a statement declares.
const (
	PayloadType   = "application/vnd.in-toto+json"
	StatementType = "https://in-toto.io/Statement/v1"
	RunType       = "https://triplane.run/evidence/run/v1"
	ReceiptType   = "https://triplane.run/evidence/receipt/v1"
)

// Predicate is what a statement can say.
type Predicate interface {
	Run | Receipt
	// Type is the statement's predicateType.
	Type() string
}

// Statement is an in-toto statement.
type Statement[P Predicate] struct {
	Type          string    `json:"_type"`
	Subject       []Subject `json:"subject"`
	PredicateType string    `json:"predicateType"`
	Predicate     P         `json:"predicate"`
}

// Subject is one file of the bundle.
type Subject struct {
	Name   string    `json:"name"`
	Digest DigestSet `json:"digest"`
}

// DigestSet is in-toto's form of a digest.
type DigestSet struct {
	SHA256 string `json:"sha256"`
}

// String gives the digest as the rest of Triplane writes it.
func (d DigestSet) String() string { return "sha256:" + d.SHA256 }

// Run says what ran, on what, under which rules, and what came of it.
type Run struct {
	Job      events.Ref `json:"job"`
	Name     string     `json:"name,omitempty"`
	SealedAt time.Time  `json:"sealed_at"`
	// Outcome is set if the job's end was already known.
	Outcome *events.Outcome `json:"outcome,omitempty"`

	Inputs            Inputs            `json:"inputs"`
	InputManifestHash string            `json:"input_manifest_hash"`
	Contract          contract.Contract `json:"contract"`
	ContractName      string            `json:"contract_name,omitempty"`
	ContractVersion   string            `json:"contract_version"`
	PolicyVersion     string            `json:"policy_version"`
	// Ceiling is the rule of the policy that admitted the job.
	Ceiling *events.Ceiling `json:"ceiling,omitempty"`
	// Stores says where the job's logs, checkpoints and evidence lay.
	Stores events.Stores `json:"stores,omitzero"`
	// Image is as the contract names it. ImageReference is an OCI image's name in full, and ImageDigest what that stood for.
	Image          string            `json:"image"`
	ImageReference string            `json:"image_reference,omitempty"`
	ImageDigest    string            `json:"image_digest,omitempty"`
	Labels         map[string]string `json:"labels,omitempty"`
	Identifiers    map[string]string `json:"identifiers,omitempty"`
	// Sandbox names the snapshot that the job started from, and the one that it left.
	Sandbox *events.Lineage `json:"sandbox,omitempty"`
	// Grants names the credentials that the gateway could use for the job.
	Grants []string `json:"grants,omitempty"`

	// Plan is absent if the job has grants and no executor has taken it yet, and from the evidence of early releases. It is
	// then only in events.jsonl.
	Plan *Plan `json:"plan,omitempty"`
	// Actions says where each action that the job may call writes.
	Actions map[string]events.ActionTerms `json:"actions,omitempty"`

	Attempts []Attempt    `json:"attempts"`
	Commands []Command    `json:"commands"`
	Usage    events.Usage `json:"usage"`
	// Open is set for a job that has an open step. Its commands are in the trace, and Commands has each of its sandboxes.
	Open *OpenStep `json:"open,omitempty"`
	// Diff is absent if the job ended before it could be taken.
	Diff      *Diff                  `json:"diff,omitempty"`
	Artifacts map[string]events.Blob `json:"artifacts,omitempty"`
	Output    json.RawMessage        `json:"output,omitempty"`
	// Replies is what each wait_for and action step received.
	Replies map[string]json.RawMessage `json:"replies,omitempty"`
	Blocked []events.Blocked           `json:"denied_network_attempts"`
	// Unobserved lists what the driver could not see. Of those, an empty list does not mean that none happened.
	Unobserved []contract.Item `json:"unobserved,omitempty"`
	// Withheld names the files that hold a secret. Their digests are above, and they are not in the bundle.
	Withheld []string `json:"withheld,omitempty"`

	Conditions []Condition   `json:"conditions"`
	Risks      []events.Risk `json:"unresolved_risks"`
	// Missing says what the evidence lacks. A job cannot succeed with anything in it.
	Missing []string `json:"missing,omitempty"`
}

// Type is RunType.
func (Run) Type() string { return RunType }

// Plan is what the job file asks for beside its contract and its inputs, whether or not the job got that far.
type Plan struct {
	Setup   []contract.Step   `json:"setup,omitempty"`
	Steps   []contract.Step   `json:"steps"`
	Checks  []contract.Step   `json:"checks,omitempty"`
	Scope   *contract.Scope   `json:"scope,omitempty"`
	Promote *contract.Promote `json:"promote,omitempty"`
	Sandbox contract.Sandbox  `json:"sandbox,omitzero"`
	Timeout contract.Duration `json:"timeout,omitempty"`
}

// PlanOf returns a job file's plan.
func PlanOf(job contract.Job) *Plan {
	return &Plan{Setup: job.Setup, Steps: job.Steps, Checks: job.Checks, Scope: job.Scope, Promote: job.Promote, Sandbox: job.SandboxTerms(), Timeout: job.Timeout}
}

// Inputs is the manifest of all that went into a job. It is also the file inputs.json.
type Inputs struct {
	Values map[string]string `json:"values,omitempty"`
	Env    map[string]string `json:"env,omitempty"`
	Source *contract.Source  `json:"source,omitempty"`
	Base   *events.Base      `json:"base,omitempty"`
	// Snapshot is the digest of the one that the job started from.
	Snapshot string `json:"snapshot,omitempty"`
	// Files gives each input file's digest.
	Files map[string]string `json:"files,omitempty"`
	// Objects gives the address, version and digest of each of those that was named in S3.
	Objects map[string]events.Object `json:"objects,omitempty"`
	// Drives gives the version and the digest of what each held.
	Drives []events.MountedDrive `json:"drives,omitempty"`
}

// Attempt is one executor's hold on the job.
type Attempt struct {
	events.Attempt
	// Fault is set if the platform failed.
	Fault *events.Failure `json:"fault,omitempty"`
}

// Command is one try of one command.
type Command struct {
	Stage    events.Stage      `json:"stage"`
	Name     string            `json:"name"`
	Try      int               `json:"try"`
	Epoch    int               `json:"epoch"`
	Argv     []string          `json:"argv"`
	Env      map[string]string `json:"env,omitempty"`
	Cwd      string            `json:"cwd,omitempty"`
	Optional bool              `json:"optional,omitempty"`
	Started  time.Time         `json:"started"`
	// ExitCode is null if nobody saw the command end.
	ExitCode *int            `json:"exit_code"`
	Failure  *events.Failure `json:"failure,omitempty"`
	// Stopped says why a sandbox of an open step was stopped.
	Stopped events.Reason `json:"stopped,omitempty"`
	Usage   events.Usage  `json:"usage"`
	// Remote is the provider's word on the sandbox, if a provider ran it.
	Remote *events.RemoteSandbox `json:"remote,omitempty"`
	// Cached is set if the command did not run in this job: its result came from the setup cache.
	Cached *events.CacheHit `json:"cached,omitempty"`
}

// OpenStep sums up an open step.
type OpenStep struct {
	Step     string `json:"step"`
	Commands int    `json:"commands"`
	// Senders are the callers who sent them.
	Senders []string `json:"senders,omitempty"`
	// Network lists each narrowing, and each widening that a reviewer approved, in order.
	Network []events.NetworkChange `json:"network,omitempty"`
}

// Diff describes patch.diff.
type Diff struct {
	events.DiffStat
	Patch      events.Blob     `json:"patch"`
	Changes    []events.Change `json:"changes"`
	OutOfScope []string        `json:"out_of_scope,omitempty"`
}

// Condition is one rule that a job's success depends on.
type Condition struct {
	Name  contract.Condition `json:"name"`
	Holds bool               `json:"holds"`
}

// TraceLine is a line of trace.jsonl: a command that the executor saw, or an event that a command reported.
type TraceLine struct {
	Step string `json:"step"`
	Try  int    `json:"try"`
	// SelfReported marks the job's own claim, which nothing has checked.
	SelfReported bool            `json:"self_reported"`
	Command      *Command        `json:"command,omitempty"`
	Event        json.RawMessage `json:"event,omitempty"`
	// Sent is a command that a caller sent to an open step.
	Sent *events.CommandStatus `json:"sent,omitempty"`
}

// Receipt says how a job ended, who decided it, what was written elsewhere, and what was cleaned up.
type Receipt struct {
	Job events.Ref `json:"job"`
	// Run is the digest of run.dsse.json.
	Run         string         `json:"run"`
	RetryOf     string         `json:"retry_of,omitempty"`
	SubmittedBy string         `json:"submitted_by"`
	SubmittedAt time.Time      `json:"submitted_at"`
	FinishedAt  time.Time      `json:"finished_at"`
	RetainUntil time.Time      `json:"retain_until,omitzero"`
	Outcome     events.Outcome `json:"outcome"`
	Conditions  []Condition    `json:"conditions"`
	Reviews     []Review       `json:"reviews,omitempty"`
	// Actions has every try at a write, with its intent and what became of it.
	Actions []events.Action `json:"actions,omitempty"`
	// Drives has each time that one was given the job's changes, or was not.
	Drives  []events.SavedDrive `json:"drives,omitempty"`
	Cleanup events.Cleanup      `json:"cleanup"`
	Cost    *events.Cost        `json:"cost,omitempty"`
}

// Type is ReceiptType.
func (Receipt) Type() string { return ReceiptType }

// Review is one approval or rejection.
type Review struct {
	Approved bool      `json:"approved"`
	By       string    `json:"by"`
	Time     time.Time `json:"time"`
	// Digest is that of the run which was reviewed. If it is not the receipt's, it is one in seals/.
	Digest  string   `json:"digest"`
	Step    string   `json:"step,omitempty"`
	Hosts   []string `json:"hosts,omitempty"`
	Comment string   `json:"comment,omitempty"`
}
