package events

import (
	"bytes"
	"encoding/json"
	"slices"
	"unicode/utf8"

	"github.com/triplane-run/triplane/pkg/contract"
)

// Request is something that a caller asked of a job and intake accepted. Exactly one of its pointers
// is set.
type Request struct {
	// ID makes a request harmless when its caller repeats it.
	ID string `json:"id"`
	// By is the caller, as intake authenticated them.
	By string `json:"by"`
	// Digest is that of the message, for a job that was submitted on NATS.
	Digest string `json:"digest,omitempty"`
	// Token is the id of the API token that they presented.
	Token   string      `json:"token,omitempty"`
	Submit  *Submission `json:"submit,omitempty"`
	Cancel  *Cancel     `json:"cancel,omitempty"`
	Approve *Review     `json:"approve,omitempty"`
	Reject  *Review     `json:"reject,omitempty"`
	Rerun   *Rerun      `json:"rerun,omitempty"`
	Signal  *Signal     `json:"signal,omitempty"`
	Resolve *Resolution `json:"resolve,omitempty"`
	// These are for an open step.
	Command *Command       `json:"command,omitempty"`
	Network *NetworkChange `json:"network,omitempty"`
	Stop    *Stop          `json:"stop,omitempty"`
	Close   *Close         `json:"close,omitempty"`
}

// Submission is a job as intake admitted it.
type Submission struct {
	// Job is resolved: it has its contract, and every default is filled in.
	Job contract.Job `json:"job"`
	// Fingerprint tells the same job from another one under the same idempotency key.
	Fingerprint string `json:"fingerprint"`
	// Policy is the version of the operator's config that admitted the job.
	Policy string `json:"policy"`
	// Repository is the operator's name for the source, if the operator lists it.
	Repository string `json:"repository,omitempty"`
	// Grants names the credentials that the contract's authority covers.
	Grants []string `json:"grants,omitempty"`
	// GrantRules are the kinds of rule that those credentials need of a driver.
	GrantRules []RuleKind `json:"grant_rules,omitempty"`
	// Actions describes each action that the job may call.
	Actions map[string]ActionTerms `json:"actions,omitempty"`
	// RetryOf is the job that this one tries again.
	RetryOf string `json:"retry_of,omitempty"`
	// EarlierSubmitters are the callers who submitted the tries before this one.
	EarlierSubmitters []string `json:"earlier_submitters,omitempty"`
	// Ceiling is the part of the operator's policy that the job was held to, if there is a policy.
	Ceiling *Ceiling `json:"ceiling,omitempty"`
	// Region is where the job runs, and Failover where it may while that region is down. With no Region it
	// runs in any of Within or, if that is empty too, anywhere.
	Region   string   `json:"region,omitempty"`
	Failover []string `json:"failover,omitempty"`
	Within   []string `json:"within,omitempty"`
	Stores   Stores   `json:"stores,omitzero"`
	// Pools, if set, are the only ones of its own region that may take the job. They start it from PoolSnapshot, if that is set.
	Pools        []string `json:"pools,omitempty"`
	PoolSnapshot string   `json:"pool_snapshot,omitempty"`
	// Objects says, by the name of the input file, where each came from that was named in S3.
	Objects map[string]Object `json:"objects,omitempty"`
	// Image is nil for the host image, and for a job that starts no sandbox.
	Image *Image `json:"image,omitempty"`
	// DefaultImage says that the job named no image, and was given the operator's.
	DefaultImage bool `json:"default_image,omitempty"`
	// Drives gives the id of each drive that the job mounts, by name.
	Drives map[string]string `json:"drives,omitempty"`
	// SetupExpiry is the oldest that a cached setup may be, for a job with setup_cache.
	SetupExpiry contract.Duration `json:"setup_expiry,omitempty"`
	// Traceparent is the caller's own trace, in the W3C form.
	Traceparent string `json:"traceparent,omitempty"`
}

// ActionTerms is what the scheduler must know of an action before it calls it.
type ActionTerms struct {
	// Pause is the entry of pause_before that covers the action.
	Pause contract.Pause `json:"pause"`
	// Target says for people where it writes. Definition is a digest of all that decides what it writes there.
	Target     string `json:"target"`
	Definition string `json:"definition"`
	// Undo names the action that reverses this one.
	Undo string `json:"undo,omitempty"`
}

// Cancel stops a job.
type Cancel struct {
	Comment string `json:"comment,omitempty"`
}

// Review approves or rejects what a job waits with.
type Review struct {
	// Digest is that of the sealed evidence which the reviewer saw. An approval must have it.
	Digest string `json:"digest,omitempty"`
	// Turn, if it is set, is that of the Wait which the reviewer saw. Two waits in a row may share a digest.
	Turn    int    `json:"turn,omitempty"`
	Comment string `json:"comment,omitempty"`
}

// Rerun runs one check again.
type Rerun struct {
	Check string `json:"check"`
}

// Signal ends a wait_for step, and may arrive before the job gets there.
type Signal struct {
	Name    string          `json:"name"`
	Payload json.RawMessage `json:"payload,omitempty"`
}

// Resolution is a person's word on an action whose outcome is unknown.
type Resolution struct {
	// Done says that the write took place. Otherwise it is sent again.
	Done bool `json:"done"`
	// Turn, if it is set, is that of the Wait which the person saw, so that their word settles no later try.
	Turn    int    `json:"turn,omitempty"`
	Comment string `json:"comment,omitempty"`
}

// Embeddable reports whether text is one JSON document in UTF-8 that can be put inside others, such as
// a status or a statement, without their nesting deeper than a parser goes.
func Embeddable(text []byte) bool {
	const headroom = 32
	wrapped := slices.Concat(bytes.Repeat([]byte("["), headroom), text, bytes.Repeat([]byte("]"), headroom))
	return utf8.Valid(text) && json.Valid(text) && json.Valid(wrapped)
}
