package events

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
)

// Attempt is the start of an assignment: who took the job, and what they enforce.
type Attempt struct {
	Epoch int `json:"epoch"`
	// Executor is one process. Host outlives it, and answers for what it left behind.
	Executor  string             `json:"executor"`
	Host      string             `json:"host"`
	Region    string             `json:"region"`
	Driver    string             `json:"driver"`
	Isolation contract.Isolation `json:"isolation"`
	Runtime   string             `json:"runtime"`
	// ImageVersion is the image's digest or, for the host image, a description.
	ImageVersion string `json:"image_version"`
	// Platform, such as linux/amd64, says which part of an image for several was run.
	Platform string `json:"platform,omitempty"`
	// Caveats are the ways in which the driver was weaker than its class suggests.
	Caveats []string `json:"caveats,omitempty"`
	// Provider is the company that ran the sandboxes, unless the executor did.
	Provider string `json:"provider,omitempty"`
	// DenialsUnobserved says that the driver saw nothing of the guest's traffic, so that no denial is listed.
	DenialsUnobserved bool `json:"denials_unobserved,omitempty"`
	// Resources are the limits in force, and Gaps says which could not be, and why.
	Resources contract.Resources `json:"resources"`
	Gaps      []string           `json:"gaps,omitempty"`
	// Redacted is the job file for the evidence, if its own text holds a granted secret.
	Redacted *contract.Job `json:"redacted,omitempty"`

	// Pool, Rates and FailoverFrom are the scheduler's word, as Region is, and not the executor's.
	Pool  string `json:"pool,omitempty"`
	Rates *Rates `json:"rates,omitempty"`
	// FailoverFrom is the job's own region, if that was down.
	FailoverFrom string `json:"failover_from,omitempty"`
}

// Release is the end of an assignment.
type Release struct {
	Epoch int `json:"epoch"`
	// Fault is set when the platform failed.
	Fault *Failure `json:"fault,omitempty"`
	// Confirmed says that the executor removed its sandboxes and revoked its grants.
	Confirmed bool `json:"confirmed"`
}

// Base is what the workspace started as.
type Base struct {
	Commit string `json:"commit,omitempty"`
	// Tree is the git id of the tree that the patch applies to.
	Tree string `json:"tree,omitempty"`
}

// Run is one try of one command.
type Run struct {
	Stage   Stage     `json:"stage"`
	Name    string    `json:"name"`
	Try     int       `json:"try"`
	Epoch   int       `json:"epoch"`
	Started time.Time `json:"started"`
	// ExitCode is absent when nobody saw the command end.
	ExitCode *int     `json:"exit_code,omitempty"`
	Failure  *Failure `json:"failure,omitempty"`
	// Stopped says why a try of an open step ended that neither failed nor was closed.
	Stopped Reason `json:"stopped,omitempty"`
	Usage   Usage  `json:"usage"`
	// Reached names the limits that the command ran into, whether or not it failed: memory, disk, processes.
	Reached []string `json:"reached,omitempty"`
	Stdout  Log      `json:"stdout,omitzero"`
	Stderr  Log      `json:"stderr,omitzero"`

	// Output, Trace and Risks are the command's own words.
	Output json.RawMessage `json:"output,omitempty"`
	Trace  Blob            `json:"trace,omitzero"`
	Risks  []string        `json:"risks,omitempty"`
	// TraceUnread says why the events that the command reported could not be taken.
	TraceUnread string `json:"trace_unread,omitempty"`

	// Network holds the gateway's decisions, and Blocked sums up the first few denials.
	Network Blob      `json:"network,omitzero"`
	Blocked []Blocked `json:"blocked,omitempty"`
	// Remote is the sandbox that it ran in, if a provider ran that.
	Remote *RemoteSandbox `json:"remote,omitempty"`
	// Cache is set for a setup command that succeeded, in a job with setup_cache.
	Cache *CacheUse `json:"cache,omitempty"`
	// Checkpoint is a layer of what the command changed. It is working state, not evidence.
	Checkpoint Blob `json:"checkpoint,omitzero"`
}

// Usage is what commands took.
type Usage struct {
	ElapsedMS       int64 `json:"elapsed_ms"`
	CPUMS           int64 `json:"cpu_ms"`
	PeakMemoryBytes int64 `json:"peak_memory_bytes"`
}

// Log is one stored stream of a command.
type Log struct {
	Blob Blob `json:"blob"`
	// Cut counts the bytes that were over the limit. A mark at the end of the log says so too.
	Cut int64 `json:"cut,omitempty"`
}

// Blocked is a destination that the gateway refused.
type Blocked struct {
	Host   string `json:"host"`
	Port   uint16 `json:"port,omitempty"`
	Reason string `json:"reason"`
	Count  int    `json:"count"`
	// Allow is the entry of network.allow that would let it through, if any would.
	Allow string `json:"allow,omitempty"`
	Step  string `json:"step,omitempty"`
	// Method and Path are those of the first such request, if the gateway read one.
	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"`
	// OfflineCheck is set if the step is a check whose network is deny_all, as it is by default.
	OfflineCheck bool `json:"offline_check,omitempty"`
	// More is set on the last of a list. It counts the denials for which the list had no room.
	More int `json:"more,omitempty"`
}

// Result is what the steps left: the diff and the artifacts.
type Result struct {
	// Patch is absent when the diff could not be taken.
	Patch Blob     `json:"patch,omitzero"`
	Diff  DiffStat `json:"diff"`
	// Manifest is a stored Manifest.
	Manifest Blob `json:"manifest,omitzero"`
	// OutOfScope gives the first few ways in which the diff breaks the job's scope.
	OutOfScope []string `json:"out_of_scope,omitempty"`
	Risks      []Risk   `json:"risks,omitempty"`
	// Applied are layers of exactly the patch and the artifacts, from which each check starts.
	Applied []Blob `json:"applied,omitempty"`
}

// DiffStat is the size of a diff.
type DiffStat struct {
	Files   int `json:"files"`
	Added   int `json:"added"`
	Removed int `json:"removed"`
}

// Manifest holds the lists of a Result, which may be too long for a message. It is stored as JSON.
type Manifest struct {
	Changes   []Change        `json:"changes,omitempty"`
	Artifacts map[string]Blob `json:"artifacts,omitempty"`
	// Withheld names the files of the bundle that hold a secret. Their digests are sealed, their bytes are not.
	Withheld []string `json:"withheld,omitempty"`
}

// Risk is something that a reviewer should know.
type Risk struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	// SelfReported marks the job's own claim, which nothing has checked.
	SelfReported bool `json:"self_reported,omitempty"`
}

// Seal is a signed statement of everything that has run so far.
type Seal struct {
	// Envelope is run.dsse.json. Its digest is what a reviewer approves.
	Envelope Blob `json:"envelope"`
	// Missing says what the evidence lacks: required items, and files that could not be read.
	Missing []string `json:"missing,omitempty"`
}

// Action is one try at a write to another system: first its intent, then its outcome too.
type Action struct {
	// Step is the step that calls it, Promotion, or the step that it undoes behind UndoPrefix.
	Step    string        `json:"step"`
	Name    string        `json:"name"`
	Try     int           `json:"try"`
	Intent  *Intent       `json:"intent,omitempty"`
	Outcome ActionOutcome `json:"outcome,omitempty"`
	// Reconciled says that the other system was asked about the write afterwards, and answered.
	Reconciled bool   `json:"reconciled,omitempty"`
	Detail     string `json:"detail,omitempty"`
	// Unsure marks a Retry that is safe only because the other system deduplicates: the write may be there.
	Unsure bool `json:"unsure,omitempty"`
	// Definition is set on a try that is Held because the action was redefined. Resolving it accepts this one.
	Definition string `json:"definition,omitempty"`
	// Reply is what the other system answered, as JSON.
	Reply json.RawMessage `json:"reply,omitempty"`
	// RetryAt is the earliest that the other system wants another try.
	RetryAt time.Time `json:"retry_at,omitzero"`
}

// Action.Step for actions that no step calls. The colon keeps them apart from any step's name.
const (
	Promotion  = ":promote"
	UndoPrefix = "undo:"
)

// Undoes reports whether the action reverses another.
func (a Action) Undoes() bool { return strings.HasPrefix(a.Step, UndoPrefix) }

// Intent fixes a write before it is made. Logging it is the action's commit point.
type Intent struct {
	// Holder is the one handler that may make this try, and it must have finished by Until.
	Holder string    `json:"holder"`
	Until  time.Time `json:"until"`
	// Evidence is the digest of the seal whose bytes are written.
	Evidence string `json:"evidence"`
	Target   string `json:"target"`
	// Branch and Commit describe a git write; Key and Body, a digest, an HTTP one.
	Branch string `json:"branch,omitempty"`
	Commit string `json:"commit,omitempty"`
	Key    string `json:"key,omitempty"`
	Body   string `json:"body,omitempty"`
}

// ActionOutcome is what became of a try.
type ActionOutcome string

// The outcomes of a try.
const (
	Done ActionOutcome = "done"
	// Retry says that another try is safe: the write is known not to be there, or cannot be made twice.
	Retry ActionOutcome = "retry"
	// Refused says that the write is not there, and that another try would fare no better.
	Refused ActionOutcome = "refused"
	// Held says that nothing was sent, because the scheduler's config does not fit the job, or the job has ended
	// before. A person must look.
	Held    ActionOutcome = "held"
	Unknown ActionOutcome = "unknown"
)

// Cleanup is what was confirmed gone at a job's end.
type Cleanup struct {
	// Sandboxes and Grants are confirmed or unconfirmed; Workspace is deleted, kept or, if its store was away, unconfirmed.
	Sandboxes string `json:"sandboxes"`
	Grants    string `json:"grants"`
	Workspace string `json:"workspace"`
	// Checkpoints are the layers of a kept workspace, which stay until KeptUntil.
	Checkpoints []Blob    `json:"checkpoints,omitempty"`
	KeptUntil   time.Time `json:"kept_until,omitzero"`
	// Unconfirmed says what may be left, and where.
	Unconfirmed []string `json:"unconfirmed,omitempty"`
}
