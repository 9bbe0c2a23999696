package events

import (
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
)

// Sandbox is a filesystem that outlives its jobs.
type Sandbox struct {
	Key string `json:"key"`
	// State is held while a job has it, and otherwise stopped, or unusable if Problem is set.
	State SandboxState `json:"state"`
	// Job is the one that holds it.
	Job string `json:"job,omitempty"`
	// Snapshot is the one from which it resumes, and Size and Region are that one's.
	Snapshot string   `json:"snapshot,omitempty"`
	Size     int64    `json:"size"`
	Region   string   `json:"region,omitempty"`
	Problem  *Failure `json:"problem,omitempty"`
	// Owner is the caller whose job created it.
	Owner     string    `json:"owner"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
	// EndsAt is when its max_lifetime is up.
	EndsAt time.Time `json:"ends_at,omitzero"`
	// ExpiresAt is that or, if it comes sooner, the expiry of its snapshot.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// SandboxState says whether a persistent sandbox can be resumed.
type SandboxState string

// The states of a persistent sandbox.
const (
	SandboxHeld     SandboxState = "held"
	SandboxStopped  SandboxState = "stopped"
	SandboxUnusable SandboxState = "unusable"
)

// Snapshot describes the files of a sandbox at one moment.
type Snapshot struct {
	ID string `json:"id"`
	// Sandbox is the key of the one that it was taken of, Job the job that had it, and Owner that job's submitter.
	Sandbox string `json:"sandbox"`
	Job     string `json:"job"`
	Owner   string `json:"owner"`
	// Parent is the snapshot that came before.
	Parent string `json:"parent,omitempty"`
	Region string `json:"region"`
	// Digest covers its source and its layers.
	Digest string `json:"digest"`
	// Size is that of all its stored files, and Added that of those which it does not share with its parent.
	Size      int64     `json:"size"`
	Added     int64     `json:"added"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
	KeepLast  int       `json:"keep_last"`
	// Flagged is set if it holds something shaped like a secret. Suspects names the first few such files.
	Flagged  bool      `json:"flagged"`
	Suspects []Suspect `json:"suspects,omitempty"`
}

// Suspect is a file that holds something shaped like a secret.
type Suspect struct {
	Path string `json:"path"`
	// Shapes are kinds of token, or the operator's patterns.
	Shapes []string `json:"shapes"`
}

// Start is what a job took hold of before it ran, and what it starts from.
type Start struct {
	// Sandbox is the key of the persistent sandbox, and EndsAt the end of its life.
	Sandbox string    `json:"sandbox,omitempty"`
	EndsAt  time.Time `json:"ends_at,omitzero"`
	// Snapshot is absent if the job starts from its source alone. Resumed says that it is the sandbox's own.
	Snapshot *Snapshot `json:"snapshot,omitempty"`
	Resumed  bool      `json:"resumed,omitempty"`
	// Source and Repository are the snapshot's, for a job that names none. Base pins either.
	Source     *contract.Source `json:"source,omitempty"`
	Repository string           `json:"repository,omitempty"`
	Base       *Base            `json:"base,omitempty"`
	// Authors are the callers whose commands made the snapshot. Like the job's own submitter, none may approve it.
	Authors []string `json:"authors,omitempty"`
	// Setup and Work are the snapshot's layers, by now among the job's checkpoints. The job's own setup
	// goes between them, so that nothing a step ever wrote reaches a check but through the diff.
	Setup []Blob `json:"setup,omitempty"`
	Work  []Blob `json:"work,omitempty"`
	// Drives have their content among the job's checkpoints too.
	Drives []MountedDrive `json:"drives,omitempty"`
}

// Save is an occasion on which what a job keeps is stored.
type Save string

// The occasions.
const (
	// SaveStop takes a snapshot of a sandbox that the job goes on holding.
	SaveStop Save = "stop"
	// SaveLeave takes the last snapshot, and frees the sandbox. It comes before the seal that follows the steps.
	SaveLeave Save = "leave"
	// SaveEnd is for all else that a job holds. It comes after the promotion, and before the cleanup.
	SaveEnd Save = "end"
)

// Saved is what came of a Save.
type Saved struct {
	On Save `json:"on"`
	// Snapshot is the job's newest. It is absent if there was nothing to keep.
	Snapshot *Snapshot `json:"snapshot,omitempty"`
	// Drives are those that the job writes.
	Drives []SavedDrive `json:"drives,omitempty"`
	// Failure says why something could not be stored. It ends a job that had not ended.
	Failure *Failure `json:"failure,omitempty"`
}

// Lineage says what a job's filesystem came from, and what became of it.
type Lineage struct {
	// Key is that of the persistent sandbox.
	Key         string    `json:"key,omitempty"`
	Resumed     bool      `json:"resumed"`
	StartedFrom *Snapshot `json:"started_from,omitempty"`
	Left        *Snapshot `json:"left,omitempty"`
}

// Why a job cannot start from a snapshot, or leave one.
const (
	ReasonSnapshotMissing        Reason = "snapshot_missing"
	ReasonSnapshotExpired        Reason = "snapshot_expired"
	ReasonSnapshotRegionMismatch Reason = "snapshot_region_mismatch"
	ReasonSnapshotSourceMismatch Reason = "snapshot_source_mismatch"
	ReasonSnapshotForbidden      Reason = "snapshot_forbidden"
	ReasonSnapshotFailed         Reason = "snapshot_failed"
	ReasonSandboxExpired         Reason = "sandbox_expired"
)
