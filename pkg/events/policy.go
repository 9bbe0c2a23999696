package events

import "github.com/triplane-run/triplane/pkg/contract"

// Ceiling names the rule of the operator's policy that admitted a job.
type Ceiling struct {
	Name string `json:"name"`
	// Version is the operator's own name for the policy.
	Version   string `json:"version"`
	DataClass string `json:"data_class,omitempty"`
	// SelfApproval lets the job's submitter approve it.
	SelfApproval bool `json:"self_approval,omitempty"`
	// Network is the most that a reviewer may widen the job's to, and lists the names that may lead to private
	// addresses. It is left out if the job has no network, and may ask for none.
	Network contract.Network `json:"network,omitzero"`
	// Asked is what the job said for itself, before the ceiling filled in the rest.
	Asked Asked `json:"asked,omitzero"`
}

// Asked holds each term of a job that a ceiling may set or add to. Zero is a term on which the job was silent.
type Asked struct {
	Isolation             contract.Isolation   `json:"isolation,omitempty"`
	Resources             contract.Resources   `json:"resources,omitzero"`
	Limits                contract.Limits      `json:"limits,omitzero"`
	SessionTimeoutSeconds int                  `json:"session_timeout_seconds,omitempty"`
	Timeout               contract.Duration    `json:"timeout,omitempty"`
	MaxAttempts           int                  `json:"max_attempts,omitempty"`
	PauseBefore           []contract.Pause     `json:"pause_before,omitempty"`
	PromoteIf             []contract.Condition `json:"promote_if,omitempty"`
	Destination           string               `json:"destination,omitempty"`
	RetainDays            int                  `json:"retain_days,omitempty"`
	Sandbox               Lifetimes            `json:"sandbox,omitzero"`
	// DenyRules counts the job's own, which come before the ceiling's.
	DenyRules int `json:"deny_rules,omitempty"`
}

// Lifetimes are those terms of a job's sandbox section that a ceiling bounds.
type Lifetimes struct {
	IdleTimeout contract.Duration  `json:"idle_timeout,omitempty"`
	MaxLifetime contract.Duration  `json:"max_lifetime,omitempty"`
	Snapshots   contract.Retention `json:"snapshots,omitzero"`
}

// Object is one version of a file in S3.
type Object struct {
	URL     string `json:"url"`
	Version string `json:"version,omitempty"`
	ETag    string `json:"etag,omitempty"`
	Blob    Blob   `json:"blob"`
}

// Registered is a contract that the operator registered, as a tenant sees it.
type Registered struct {
	Name string `json:"name"`
	// Shared is false for one that only this tenant has.
	Shared   bool               `json:"shared"`
	Contract *contract.Contract `json:"agent_compute_contract,omitempty"`
	// Carries names the fields of a job, such as steps, that the contract brings itself.
	Carries []string `json:"carries,omitempty"`
	// Error, in place of those two, says why no job can use it.
	Error string `json:"error,omitempty"`
}
