// Package ceiling holds a job to the operator's policy. It does no I/O and reads no clock.
package ceiling

import (
	"slices"
	"strconv"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Ceiling is the most that the jobs of some tenants and data classes may ask for. A rule that is left out
// gives what a job with no contract gets, and no more.
type Ceiling struct {
	// Extends names a ceiling from which this one takes each rule that it leaves out.
	Extends string `json:"extends"`
	// Tenants may hold Any. A ceiling that names the tenant comes before one that does.
	Tenants []string `json:"tenants"`
	// DataClasses are values of the input data_class. The default is NoClass alone.
	DataClasses []string `json:"data_classes"`

	// RegisteredOnly refuses a job that does not name a registered contract.
	RegisteredOnly *bool `json:"registered_only"`
	// Approvals are asked for whatever the contract says.
	Approvals []Approval `json:"approvals"`
	// SelfApproval lets a job's submitter approve it.
	SelfApproval *bool `json:"self_approval"`

	// Isolation is the weakest class accepted.
	Isolation contract.Isolation `json:"isolation"`
	// Regions are where jobs may run. The default is Any.
	Regions []string `json:"regions"`
	// Images has host, and patterns of OCI images. The default is host and the operator's default image.
	Images Names `json:"images"`
	// Imports lets what the tenant imported stand for those names. By default it does only if Images has Any.
	Imports *bool `json:"imports"`
	// Repositories are among the operator's, and GitURLs are the starts of other sources' addresses.
	Repositories Names    `json:"repositories"`
	GitURLs      []GitURL `json:"git_urls"`
	Network      Network  `json:"network"`
	// Credentials are those that a job may be granted. They bring their authority, to which Authority adds.
	Credentials Names                      `json:"credentials"`
	Authority   map[string]contract.Access `json:"authority"`
	Actions     Names                      `json:"actions"`

	Resources contract.Resources `json:"resources"`
	Limits    contract.Limits    `json:"limits"`
	// Timeout bounds a whole job, and SessionTimeout one sandbox.
	Timeout        contract.Duration `json:"timeout"`
	SessionTimeout contract.Duration `json:"session_timeout"`
	MaxAttempts    int               `json:"max_attempts"`

	// Sandbox bounds open and persistent sandboxes, and their snapshots.
	Sandbox events.Lifetimes `json:"sandbox"`

	RetainDays *Days `json:"retain_days"`
	// KeepWorkspace lets a job's files outlive it.
	KeepWorkspace *bool  `json:"keep_workspace"`
	Stores        Stores `json:"stores"`

	Drives Drives `json:"drives"`
	// SetupCache is the longest that a setup's result may be used. Without it no job may ask for that.
	SetupCache contract.Duration `json:"setup_cache"`

	// Name is the ceiling's key in the policy, and Version the policy's. Select sets them.
	Name    string `json:"-"`
	Version string `json:"-"`
}

// The words that stand in a list for every name, and for a job that gives no data class.
const (
	Any     = "*"
	NoClass = "none"
)

// Approval is a review that a ceiling forces.
type Approval string

// The approvals. That of the Result also comes before any action step, which could otherwise deliver it unseen.
const (
	Result              Approval = "result"
	PullRequestCreation          = Approval(contract.PullRequestCreation)
	ProductionAction             = Approval(contract.ProductionAction)
)

// Network is the most that a contract's may reach. Deny is added to every contract.
type Network struct {
	// AllowAll permits any public address.
	AllowAll *bool                  `json:"allow_all"`
	Allow    []contract.NetworkRule `json:"allow"`
	Deny     []contract.NetworkRule `json:"deny"`
}

// Stores names stores of the operator's.
type Stores struct {
	// Blobs is the store of uploads and working files.
	Blobs string `json:"blobs"`
	// Evidence lists destinations. The first is for a contract that names none.
	Evidence Names `json:"evidence"`
	// Inputs lists the places in S3 from which a job may take files.
	Inputs Names `json:"inputs"`
	// Drives lists those to which a drive may be written back.
	Drives Names `json:"drives"`
	// Regions is where the blob store and every copy of the evidence must lie. The default is Any.
	Regions []string `json:"regions"`
}

// Destinations is Evidence, or its default.
func (s Stores) Destinations() Names {
	if len(s.Evidence) == 0 {
		return Names{contract.BuiltInDestination}
	}
	return s.Evidence
}

// Names lists names, globs of names such as acme/*, or Any.
type Names []string

// Has reports whether an entry covers the name.
func (n Names) Has(name string) bool {
	return slices.ContainsFunc(n, func(entry string) bool { return entry == Any || doublestar.MatchUnvalidated(entry, name) })
}

// Days is written as one number, or as a range. A Max of zero is no bound.
type Days struct {
	Min int `json:"min"`
	Max int `json:"max"`
}

// Set implements strictyaml.Scalar.
func (d *Days) Set(text string) error {
	days, err := strconv.Atoi(text)
	if err != nil || days < 1 {
		return strictyaml.Problem{Message: strictyaml.Quote(text) + " is not a number of days", Fix: "write it like 90, or {min: 30, max: 365}"}
	}
	d.Min, d.Max = days, days
	return nil
}

// Bounded returns a list of regions, or nil if it allows any.
func Bounded(regions []string) []string {
	if slices.Contains(regions, Any) {
		return nil
	}
	return regions
}

func on(flag *bool) bool { return flag != nil && *flag }
