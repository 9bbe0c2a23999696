// Package contract reads, checks and resolves job files and the contracts that bound them.
package contract

import (
	"cmp"
	"slices"
	"time"
)

// Contract is what a reviewer agrees to before a job runs. Every section is optional, and a zero
// value denies.
type Contract struct {
	// JobType names the kind of work, in status, metrics and evidence.
	JobType string `json:"job_type,omitempty"`
	// BusinessSurface names the part of the business that the work touches.
	BusinessSurface string `json:"business_surface,omitempty"`
	// Owner names who answers for the work.
	Owner string `json:"owner,omitempty"`
	// Input declares the inputs. If it declares any, a job may give no others.
	Input     map[string]InputRule `json:"input,omitempty"`
	Control   ControlPlane         `json:"control_plane,omitzero"`
	Execution ExecutionPlane       `json:"execution_plane,omitzero"`
	Evidence  EvidencePlane        `json:"evidence_plane,omitzero"`
	Cleanup   Cleanup              `json:"cleanup,omitzero"`
}

// InputRule is written as the word required, as a map that validates the input, or as any other
// value, which is then fixed. An input with neither a default nor a fixed value must be given.
type InputRule struct {
	Fixed *string `json:"-" msgpack:"fixed,omitempty"`
	// Type is string, integer, number or boolean.
	Type string `json:"type,omitempty"`
	// Pattern is a regular expression that the whole value must match.
	Pattern string `json:"pattern,omitempty"`
	// Enum lists the values accepted.
	Enum []string `json:"enum,omitempty"`
	// Default applies when the job gives no value.
	Default *string `json:"default,omitempty"`
}

// The types of an input.
const (
	StringInput  = "string"
	IntegerInput = "integer"
	NumberInput  = "number"
	BooleanInput = "boolean"
)

// ControlPlane says how a job is admitted, retried and paused.
type ControlPlane struct {
	// Entry can only be authenticated_function.
	Entry string `json:"entry,omitempty"`
	// DurableState can only be workflow.
	DurableState string `json:"durable_state,omitempty"`
	// IdempotencyKey lists the inputs that together identify a job.
	IdempotencyKey KeyParts `json:"idempotency_key,omitempty"`
	// PauseBefore lists what waits for a reviewer's approval.
	PauseBefore []Pause `json:"pause_before,omitempty"`
	// MaxAttempts counts tries when the platform fails. The default is 3.
	MaxAttempts int `json:"max_attempts,omitempty"`
	// Actions lists the actions that a step may call.
	Actions []string `json:"actions,omitempty"`
	// ApprovalTimeout is how long any approval may take. Zero is no bound.
	ApprovalTimeout Duration `json:"approval_timeout,omitempty"`
}

// The only values of control_plane.entry and control_plane.durable_state.
const (
	AuthenticatedFunction = "authenticated_function"
	Workflow              = "workflow"
)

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
	// Image is host, or an OCI reference.
	Image string `json:"image,omitempty"`
	// ImageDigest is pinned, or the digest that the image must have.
	ImageDigest string `json:"image_digest,omitempty"`
	// Region is a region, or near_ and one of the operator's dependencies.
	Region string `json:"region,omitempty"`
	// FailoverRegions may be used while Region is down.
	FailoverRegions []string `json:"failover_regions,omitempty"`
	// Persistent keeps the filesystem under the job's sandbox key.
	Persistent bool `json:"persistent,omitempty"`
	// SessionTimeoutSeconds is the longest life of one sandbox. The default is an hour.
	SessionTimeoutSeconds int       `json:"session_timeout_seconds,omitempty"`
	Resources             Resources `json:"resources,omitzero"`
	Limits                Limits    `json:"limits,omitzero"`
	// Commands, if given, lists the programs that a step or its children may start.
	Commands   []string   `json:"commands,omitempty"`
	Filesystem Filesystem `json:"filesystem,omitzero"`
	Network    Network    `json:"network,omitzero"`
	// Authority says how much of each resource credentials may give. One left out is none.
	Authority map[string]Access `json:"authority,omitempty"`
	// Drives are folders that outlive the job.
	Drives []Drive `json:"drives,omitempty"`
}

// DefaultSessionSeconds is the SessionTimeoutSeconds of a contract that states none.
const DefaultSessionSeconds = 3600

// SessionTimeout is SessionTimeoutSeconds as a duration.
func (e ExecutionPlane) SessionTimeout() time.Duration {
	return time.Duration(e.SessionTimeoutSeconds) * time.Second
}

// The values of execution_plane.runtime.
const (
	SandboxRuntime  = "sandbox"
	FunctionRuntime = "function"
)

// Pinned is the image_digest that demands an image that is fixed by a digest when the job is accepted.
const Pinned = "pinned"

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

var isolations = []Isolation{Namespace, GVisor, MicroVM}

// AtLeast reports whether i is as strong as j. It is false if either is not a class.
func (i Isolation) AtLeast(j Isolation) bool { return atLeast(isolations, i, j) }

func atLeast[T comparable](ascending []T, a, b T) bool {
	rank := slices.Index(ascending, b)
	return rank >= 0 && slices.Index(ascending, a) >= rank
}

// Resources caps one sandbox. A field that is set must be enforced, or the job is refused. One that
// is zero gets a default wherever the machine can enforce it.
type Resources struct {
	// CPU is in cores, and may be a fraction.
	CPU float64 `json:"cpu,omitempty"`
	// Memory caps all processes together.
	Memory Size `json:"memory,omitempty"`
	// Disk caps what the writable paths hold.
	Disk Size `json:"disk,omitempty"`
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

// Workspace is where the source lies in a sandbox, and where commands start.
const Workspace = "/workspace"

// Filesystem lists paths inside the sandbox; none of them is a path on the host.
type Filesystem struct {
	// Read is what the guest sees besides its image and Write. The default is /workspace.
	Read []string `json:"read,omitzero"`
	// Write is what the guest may change. The default is /workspace and /tmp; an empty list is nothing.
	Write []string `json:"write,omitzero"`
}

// Network says what a sandbox can reach.
type Network struct {
	Initial NetworkMode `json:"initial,omitempty"`
	// Allow lists what is reachable. An empty list is nothing.
	Allow []NetworkRule `json:"allow,omitempty"`
	// Deny wins over Allow.
	Deny []NetworkRule `json:"deny,omitempty" written:"bound"`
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

// NetworkRule is written as host, host:port, *.host, a CIDR, a host set such as set:npm, or a map.
type NetworkRule struct {
	// Host is a name, a name behind "*.", an address or a CIDR. A name is kept in lower-case ASCII with
	// no final dot, and a single address as a CIDR of full length.
	Host string `json:"host"`
	// Ports default to 80 and 443 in an allow rule, and to every port in a deny rule.
	Ports []uint16 `json:"ports,omitempty"`
	// Methods are upper-case HTTP methods. None means any.
	Methods []string `json:"methods,omitempty"`
	// Paths are globs of URL paths. None means any.
	Paths []string `json:"paths,omitempty"`
	// TLS may be passthrough, which leaves the connection unopened.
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

var accesses = []Access{None, Read, Write}

// Covers reports whether a gives all that b does. The empty string counts as None.
func (a Access) Covers(b Access) bool { return atLeast(accesses, cmp.Or(a, None), cmp.Or(b, None)) }

// EvidencePlane says what must be known of a job, and what must hold before it is promoted.
type EvidencePlane struct {
	// Destination is a store that the operator named. The default is immutable_job_artifacts.
	Destination string `json:"destination,omitempty"`
	// RetainDays is how long the evidence is kept at least.
	RetainDays int `json:"retain_days,omitempty"`
	// Required lists items without which the job cannot succeed.
	Required []Item `json:"required,omitempty"`
	// PromoteIf lists conditions that must all hold.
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
	// StopSandbox can only be always.
	StopSandbox string `json:"stop_sandbox,omitempty"`
	// DeleteEphemeralWorkspace is true by default. False keeps the last checkpoint until it expires.
	DeleteEphemeralWorkspace *bool `json:"delete_ephemeral_workspace,omitempty"`
	// RevokeJobGrants can only be always.
	RevokeJobGrants string `json:"revoke_job_grants,omitempty"`
}

// Always is the only value of cleanup.stop_sandbox and cleanup.revoke_job_grants.
const Always = "always"

// KeepsWorkspace reports whether the last checkpoint outlives the job.
func (c Cleanup) KeepsWorkspace() bool {
	return c.DeleteEphemeralWorkspace != nil && !*c.DeleteEphemeralWorkspace
}
