// Package contract reads, checks and resolves job files and the contracts that bound them.
package contract

import "time"

// Contract is what a reviewer agrees to before a job runs. Every section is optional, and a zero
// value denies.
type Contract struct {
	JobType         string               `json:"job_type,omitempty"`
	BusinessSurface string               `json:"business_surface,omitempty"`
	Owner           string               `json:"owner,omitempty"`
	Input           map[string]InputRule `json:"input,omitempty"`
	Control         ControlPlane         `json:"control_plane,omitzero"`
	Execution       ExecutionPlane       `json:"execution_plane,omitzero"`
	Evidence        EvidencePlane        `json:"evidence_plane,omitzero"`
	Cleanup         Cleanup              `json:"cleanup,omitzero"`
}

// InputRule is written as the word required, as a map that validates the input, or as any other
// value, which is then fixed. An input with neither a default nor a fixed value must be given.
type InputRule struct {
	Fixed *string `json:"-" msgpack:"fixed,omitempty"`
	// Type is string, integer, number or boolean.
	Type string `json:"type,omitempty"`
	// Pattern is a regular expression that the whole value must match.
	Pattern string   `json:"pattern,omitempty"`
	Enum    []string `json:"enum,omitempty"`
	Default *string  `json:"default,omitempty"`
}

// ControlPlane says how a job is admitted, retried and paused.
type ControlPlane struct {
	Entry        string `json:"entry,omitempty"`
	DurableState string `json:"durable_state,omitempty"`
	// IdempotencyKey lists the inputs that together identify a job.
	IdempotencyKey KeyParts `json:"idempotency_key,omitempty"`
	PauseBefore    []Pause  `json:"pause_before,omitempty"`
	// MaxAttempts counts tries when the platform fails. The default is 3.
	MaxAttempts int `json:"max_attempts,omitempty"`
	// Actions lists the actions that a step may call.
	Actions []string `json:"actions,omitempty"`
	// ApprovalTimeout is how long any approval may take. Zero is no bound.
	ApprovalTimeout Duration `json:"approval_timeout,omitempty"`
}

// KeyParts is written as a list of input names, or as their names joined by _plus_.
type KeyParts []string

// Pause is something that waits for a reviewer's approval.
type Pause string

// The values of control_plane.pause_before.
const (
	ScopeExpansion      Pause = "scope_expansion"
	PullRequestCreation Pause = "pull_request_creation"
	ProductionAction    Pause = "production_action"
)

// ExecutionPlane is the envelope around a job's code.
type ExecutionPlane struct {
	// Runtime is sandbox, or function, which allows only steps that run no job code.
	Runtime string `json:"runtime,omitempty"`
	// Isolation is the weakest class accepted.
	Isolation Isolation `json:"isolation,omitempty"`
	// Requires lists tags that the executor must offer.
	Requires []string `json:"requires,omitempty"`
	Image    string   `json:"image,omitempty"`
	// ImageDigest is pinned, or the digest that the image must have.
	ImageDigest     string   `json:"image_digest,omitempty"`
	Region          string   `json:"region,omitempty"`
	FailoverRegions []string `json:"failover_regions,omitempty"`
	Persistent      bool     `json:"persistent,omitempty"`
	// SessionTimeoutSeconds is the longest life of one sandbox. The default is an hour.
	SessionTimeoutSeconds int       `json:"session_timeout_seconds,omitempty"`
	Resources             Resources `json:"resources,omitzero"`
	Limits                Limits    `json:"limits,omitzero"`
	// Commands, if given, lists the programs that a step or its children may start.
	Commands   []string          `json:"commands,omitempty"`
	Filesystem Filesystem        `json:"filesystem,omitzero"`
	Network    Network           `json:"network,omitzero"`
	Authority  map[string]Access `json:"authority,omitempty"`
}

// SessionTimeout is SessionTimeoutSeconds as a duration.
func (e ExecutionPlane) SessionTimeout() time.Duration {
	return time.Duration(e.SessionTimeoutSeconds) * time.Second
}

// HostImage is the default image: a read-only view of the executor's system folders.
const HostImage = "host"

// Isolation is a class of sandbox.
type Isolation string

// The isolation classes, weakest first.
const (
	Namespace Isolation = "namespace"
	GVisor    Isolation = "gvisor"
	MicroVM   Isolation = "microvm"
)

// Resources caps one sandbox. A field that is set must be enforced, or the job is refused. One that
// is zero gets a default wherever the machine can enforce it.
type Resources struct {
	// CPU is in cores, and may be a fraction.
	CPU    float64 `json:"cpu,omitempty"`
	Memory Size    `json:"memory,omitempty"`
	Disk   Size    `json:"disk,omitempty"`
	// Processes counts threads too.
	Processes int `json:"processes,omitempty"`
}

// Limits caps what is kept of a job.
type Limits struct {
	// LogSize applies to each stream of each command. The default is 64MiB.
	LogSize Size `json:"log_size,omitempty"`
	// ArtifactSize applies to all artifacts together. The default is 1GiB.
	ArtifactSize Size `json:"artifact_size,omitempty"`
	// DiffSize applies to the patch. The default is 64MiB.
	DiffSize Size `json:"diff_size,omitempty"`
}

// Filesystem lists paths inside the sandbox; none of them is a path on the host.
type Filesystem struct {
	// Read is what the guest sees besides its image and Write. The default is /workspace.
	Read []string `json:"read,omitzero"`
	// Write is what the guest may change. The default is /workspace and /tmp; an empty list is nothing.
	Write []string `json:"write,omitzero"`
}

// Network says what a sandbox can reach.
type Network struct {
	Initial NetworkMode   `json:"initial,omitempty"`
	Allow   []NetworkRule `json:"allow,omitempty"`
	// Deny wins over Allow.
	Deny []NetworkRule `json:"deny,omitempty"`
	// BroadCIDRAccess permits allowing a range wider than /24, or /64 for IPv6.
	BroadCIDRAccess bool           `json:"broad_cidr_access,omitempty"`
	CredentialMode  CredentialMode `json:"credential_mode,omitempty"`
}

// NetworkMode is what is reachable without a rule.
type NetworkMode string

// The values of network.initial.
const (
	DenyAll  NetworkMode = "deny_all"
	AllowAll NetworkMode = "allow_all"
)

// CredentialMode says whether the gateway adds credentials to requests.
type CredentialMode string

// The values of network.credential_mode.
const (
	HostBrokered  CredentialMode = "host_brokered"
	NoCredentials CredentialMode = "none"
)

// NetworkRule is written as host, host:port, *.host, a CIDR, or a map.
type NetworkRule struct {
	// Host is a lower-case ASCII name with no final dot, such a name behind "*.", or a CIDR. A single
	// address is kept as a CIDR of full length.
	Host string `json:"host"`
	// Ports default to 80 and 443 in an allow rule, and to every port in a deny rule.
	Ports []uint16 `json:"ports,omitempty"`
	// Methods are upper-case HTTP methods. None means any.
	Methods []string `json:"methods,omitempty"`
	// Paths are globs of URL paths. None means any.
	Paths []string `json:"paths,omitempty"`
	// TLS is empty, or Passthrough.
	TLS string `json:"tls,omitempty"`
}

// Passthrough leaves a TLS connection unopened, for clients that pin a certificate.
const Passthrough = "passthrough"

// Access is how much of a resource a job's credentials may give it.
type Access string

// The levels of authority, least first.
const (
	None  Access = "none"
	Read  Access = "read"
	Write Access = "write"
)

// EvidencePlane says what must be known of a job, and what must hold before it is promoted.
type EvidencePlane struct {
	Destination string `json:"destination,omitempty"`
	// RetainDays is how long the evidence is kept at least.
	RetainDays int `json:"retain_days,omitempty"`
	// Required lists items without which the job cannot succeed.
	Required  []Item      `json:"required,omitempty"`
	PromoteIf []Condition `json:"promote_if,omitempty"`
	Scope     *Scope      `json:"scope,omitempty"`
}

// BuiltInDestination is the evidence store that needs no config.
const BuiltInDestination = "immutable_job_artifacts"

// Item is a piece of evidence.
type Item string

// The values of evidence_plane.required.
const (
	InputManifestHash     Item = "input_manifest_hash"
	ImageAndPolicyVersion Item = "image_and_policy_version"
	RedactedToolTrace     Item = "redacted_tool_trace"
	GitDiff               Item = "git_diff"
	TestsWithExitStatus   Item = "tests_with_exit_status"
	DeniedNetworkAttempts Item = "denied_network_attempts"
	UnresolvedRisks       Item = "unresolved_risks"
)

// Condition is something that must hold for a job to succeed and be promoted.
type Condition string

// The values of evidence_plane.promote_if.
const (
	DiffWithinScope   Condition = "diff_within_scope"
	RequiredTestsPass Condition = "required_tests_pass"
	ReviewerApproves  Condition = "reviewer_approves"
)

// Cleanup says what is removed when a job ends.
type Cleanup struct {
	StopSandbox string `json:"stop_sandbox,omitempty"`
	// DeleteEphemeralWorkspace is true by default. False keeps the last checkpoint until it expires.
	DeleteEphemeralWorkspace *bool  `json:"delete_ephemeral_workspace,omitempty"`
	RevokeJobGrants          string `json:"revoke_job_grants,omitempty"`
}

// KeepsWorkspace reports whether the last checkpoint outlives the job.
func (c Cleanup) KeepsWorkspace() bool {
	return c.DeleteEphemeralWorkspace != nil && !*c.DeleteEphemeralWorkspace
}
