// Package summary turns a job's evidence into what a reviewer reads, and compares runs. It reads bundles of this
// and of earlier releases, and does no I/O but through what it is given.
//
// Any text in a summary may have been written by the job. Show it as text.
package summary

import (
	"encoding/json"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// Summary is one job, as its latest evidence has it. Before the first seal it has only what the job's log gives:
// its name, terms, timeline, attempts and cost.
type Summary struct {
	ID     string `json:"id"`
	Tenant string `json:"tenant"`
	Name   string `json:"name,omitempty"`
	// Outcome is absent until the job has its receipt.
	Outcome     *events.Outcome   `json:"outcome,omitempty"`
	SubmittedBy string            `json:"submitted_by,omitempty"`
	SubmittedAt time.Time         `json:"submitted_at,omitzero"`
	FinishedAt  time.Time         `json:"finished_at,omitzero"`
	Labels      map[string]string `json:"labels,omitempty"`
	// WaitingFor is set while the job waits, if its log is at hand.
	WaitingFor events.WaitKind `json:"waiting_for,omitempty"`
	// Evidence is absent before the first seal, and once it has expired or cannot be read. Lost then says which, and the
	// summary again has only what the log gives.
	Evidence *Evidence     `json:"evidence,omitempty"`
	Lost     *events.Error `json:"lost,omitempty"`

	// Terms is the contract in plain words.
	Terms    []Term            `json:"terms"`
	Timeline []Span            `json:"timeline"`
	Attempts []receipt.Attempt `json:"attempts"`
	// Steps has the commands of setup and steps that ran. Checks has every check, whether or not it ran.
	Steps      []Result            `json:"steps"`
	Checks     []Result            `json:"checks"`
	Conditions []receipt.Condition `json:"conditions"`
	// Diff is absent if it was not taken.
	Diff      *Changes        `json:"diff,omitempty"`
	Artifacts []Artifact      `json:"artifacts"`
	Output    json.RawMessage `json:"output,omitempty"`
	// Replies is what each wait_for and action step received.
	Replies map[string]json.RawMessage `json:"replies,omitempty"`
	Network Traffic                    `json:"network"`
	Risks   []events.Risk              `json:"risks"`
	Time    Timing                     `json:"time"`
	Usage   events.Usage               `json:"usage"`
	// Cost is absent unless the job ran in a pool that has rates.
	Cost *events.Cost `json:"cost,omitempty"`

	// Reviews, Actions and Cleanup are the receipt's.
	Reviews []receipt.Review `json:"reviews,omitempty"`
	Actions []events.Action  `json:"actions,omitempty"`
	Cleanup *events.Cleanup  `json:"cleanup,omitempty"`

	// Basis is what the run was given, on which it is compared with others.
	Basis []Fact `json:"basis"`
}

// Evidence describes the seal that a summary was made from.
type Evidence struct {
	// Digest is that of run.dsse.json. It is the one to approve, by whoever has read this summary.
	Digest string `json:"digest"`
	// Schema is the type of the run's statement.
	Schema   string    `json:"schema"`
	SealedAt time.Time `json:"sealed_at"`
	// Behind is set if the job has run more since this seal.
	Behind      bool      `json:"behind,omitempty"`
	Signature   Signature `json:"signature"`
	Missing     []string  `json:"missing,omitempty"`
	Withheld    []string  `json:"withheld,omitempty"`
	RetainUntil time.Time `json:"retain_until,omitzero"`
	// Files lists what the statements name, and the statements themselves.
	Files []SealedFile `json:"files"`
}

// SealedFile is one file of a bundle.
type SealedFile struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
}

// Signature says whether evidence holds.
type Signature struct {
	State Trust `json:"state"`
	// KeyID is the digest of the public key that signed the run. It is set only if that was checked.
	KeyID string `json:"key_id,omitempty"`
	// Whole is set if every file of the bundle was checked, and not only those that the summary is made from.
	Whole    bool     `json:"whole,omitempty"`
	Problems []string `json:"problems,omitempty"`
}

// Trust is what came of checking a bundle.
type Trust string

// What can come of it. A bundle is Unchecked if no key was given, and nothing else was found wrong.
const (
	Verified  Trust = "verified"
	Unchecked Trust = "unchecked"
	Broken    Trust = "broken"
)

// Term is one part of a contract, in words.
type Term struct {
	Topic string `json:"topic"`
	Text  string `json:"text"`
}

// Result is the last try of a command.
type Result struct {
	Name  string       `json:"name"`
	Stage events.Stage `json:"stage"`
	// Command is as it would be typed into a shell. An open step has none.
	Command   string       `json:"command,omitempty"`
	State     events.State `json:"state"`
	ExitCode  *int         `json:"exit_code"`
	Message   string       `json:"message,omitempty"`
	Tries     int          `json:"tries"`
	ElapsedMS int64        `json:"elapsed_ms"`
	Optional  bool         `json:"optional,omitempty"`
	Cached    bool         `json:"cached,omitempty"`
}

// Changes describes the diff.
type Changes struct {
	events.DiffStat
	// Size is that of patch.diff, in bytes. Withheld is set if it holds a secret, and so cannot be read.
	Size     int64 `json:"size"`
	Withheld bool  `json:"withheld,omitempty"`
	// Scoped is set if the job has a scope, and Breaches gives the first few ways in which the diff breaks it.
	Scoped   bool     `json:"scoped"`
	Breaches []string `json:"breaches,omitempty"`
	// Changes is in the order of the patch.
	Changes []ChangedFile `json:"changes"`
}

// ChangedFile is one file of the diff.
type ChangedFile struct {
	events.Change
	OutOfScope bool `json:"out_of_scope,omitempty"`
}

// Artifact is a file that the job left. In the bundle it lies under artifacts/.
type Artifact struct {
	Path string `json:"path"`
	events.Blob
	Withheld bool `json:"withheld,omitempty"`
}

// Timing says where a job's time went, in milliseconds. A stretch that has not ended is left out.
type Timing struct {
	TotalMS  int64 `json:"total_ms"`
	QueuedMS int64 `json:"queued_ms"`
	// RunningMS was spent on executors, and WaitingMS on people, signals, sleeps and locks.
	RunningMS int64 `json:"running_ms"`
	WaitingMS int64 `json:"waiting_ms"`
	// CommandsOnly is set for a bundle without the job's log. Only RunningMS is known then, as the sum of its commands' times.
	CommandsOnly bool `json:"commands_only,omitempty"`
}

// record is all that is known of a job. Without a seal, run holds what its submission says.
type record struct {
	run     receipt.Run
	receipt *receipt.Receipt
	// log is empty for the exported bundle of a job that had not ended, and so is plan if an early release sealed that.
	log  []*events.Entry
	plan *receipt.Plan
}

// scopes returns the contract's scope and the job's, where given.
func (r record) scopes() []contract.Scope {
	job := contract.Job{Contract: &r.run.Contract}
	if r.plan != nil {
		job.Scope = r.plan.Scope
	}
	return job.Scopes()
}
