package events

import (
	"slices"

	"github.com/triplane-run/triplane/pkg/contract"
)

// Feature is something that a driver may or may not be able to do.
type Feature string

// The features of a driver.
const (
	// FeatureHostImage and FeatureOCIImages are the kinds of image that it starts.
	FeatureHostImage Feature = "host_image"
	FeatureOCIImages Feature = "oci_images"
	// FeatureWritableImage lets filesystem.write name /, or a folder of an OCI image.
	FeatureWritableImage Feature = "writable_image"
	// FeatureCommands holds a step and its children to the contract's commands.
	FeatureCommands Feature = "commands"
	// FeatureSnapshots keeps a sandbox's files in a form from which any driver can go on.
	FeatureSnapshots Feature = "snapshots"
	// FeatureDenialReports records each connection and lookup that was refused.
	FeatureDenialReports Feature = "denial_reports"
	// FeatureBrokering adds credentials to requests outside the sandbox.
	FeatureBrokering Feature = "brokering"
	// FeatureDrives mounts folders that have a size of their own.
	FeatureDrives Feature = "drives"
)

// NetworkMode is a kind of network policy.
type NetworkMode string

// The network modes.
const (
	NetworkNone      NetworkMode = "deny_all"
	NetworkAllowList NetworkMode = "allow_list"
	NetworkOpen      NetworkMode = "allow_all"
)

// RuleKind is a kind of network rule that the gateway enforces, and a provider's firewall may not.
type RuleKind string

// The kinds of rule.
const (
	// RulePorts allows a name on other ports than the web's, or a range on some ports only.
	RulePorts RuleKind = "ports"
	// RuleRangeRequests allows only some methods or paths of a range.
	RuleRangeRequests RuleKind = "range_requests"
	// RuleCarveOut denies a part of something that is allowed, other than a whole range.
	RuleCarveOut RuleKind = "carve_out"
	// RulePatterns has paths with other patterns than * and **, or with characters that a client escapes.
	RulePatterns RuleKind = "path_patterns"
	// RuleCredentialRate is a credential with a rate, and RuleCredentialHost one for an address, or for a port other than 443.
	RuleCredentialRate RuleKind = "credential_rate"
	RuleCredentialHost RuleKind = "credential_host"
)

// Capabilities is what a driver can do on one machine. The zero value can do nothing.
type Capabilities struct {
	Features []Feature `json:"features,omitempty"`
	// Missing gives the reason, and any remedy, for a feature that it lacks.
	Missing      map[Feature]string `json:"missing,omitempty"`
	NetworkModes []NetworkMode      `json:"network_modes,omitempty"`
	// MissingRules gives the reason, and any remedy, for each kind of network rule that it cannot enforce.
	MissingRules map[RuleKind]string `json:"missing_rules,omitempty"`
	// Provider is the company on whose machines its sandboxes run, unless they run on the executor's.
	Provider string `json:"provider,omitempty"`
	// Largest is the most that one sandbox can be given, and LongestRun its longest life. Concurrency is how many
	// can be open at once, and Regions where. In each, nothing means that the driver sets no bound of its own.
	Largest     contract.Resources `json:"largest,omitzero"`
	LongestRun  contract.Duration  `json:"longest_run,omitempty"`
	Concurrency int                `json:"concurrency,omitempty"`
	Regions     []string           `json:"regions,omitempty"`
	GPU         bool               `json:"gpu"`
	// Billing says who charges for a sandbox, and by what.
	Billing string `json:"billing,omitempty"`
	// Caveats are ways in which it is weaker here than its class suggests. Evidence lists them as risks.
	Caveats []string `json:"caveats,omitempty"`
}

// Has reports whether the driver has a feature.
func (c Capabilities) Has(feature Feature) bool { return slices.Contains(c.Features, feature) }
