// Package admit decides whether a job may run here. A job is admitted only if all that it asks for will
// be enforced.
package admit

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const (
	contractField  = "agent_compute_contract."
	executionField = contractField + "execution_plane."
)

type admission struct {
	events.Submission
	stated contract.Job
	config *config.Config
	// ceiling is nil where the config has no policy and no tenants.
	ceiling  *ceiling.Ceiling
	problems contract.Problems
}

func (a *admission) refuse(field, message, fix string) {
	a.problems.Add(contract.Problem{Field: field, Message: message, Fix: fix})
}

// Job admits a tenant's job, as ceiling.Stated gives it, under the operator's config and given what the live
// executors can enforce and which drives the tenant has.
// The error is an *events.Error for a job above the policy, and otherwise contract.Problems.
func Job(tenant string, job contract.Job, c *config.Config, executors []fleet.Lease, drives ...events.Drive) (*events.Submission, error) {
	a, err := begin(tenant, job, c)
	if err != nil {
		return nil, err
	}
	a.drives(tenant, drives)
	a.grants()
	a.actions()
	a.replies()
	a.stores()
	a.setupExpiry()
	a.poolSnapshot(tenant)
	if len(a.problems) == 0 {
		a.placement(executors)
	}
	if len(a.problems) > 0 {
		a.blameCeiling()
		return nil, a.problems
	}
	a.Fingerprint, err = Fingerprint(job, c)
	return &a.Submission, err
}

// begin looks up what the job's names stand for, and holds that to the ceiling. A job above it is told nothing
// else, since other problems could name what belongs to other tenants.
func begin(tenant string, job contract.Job, c *config.Config) (*admission, error) {
	most, err := c.Ceiling(tenant, job.Input[contract.DataClassInput])
	if err != nil {
		return nil, err
	}
	job, byDefault := withDefaultImage(job, c)
	a := newAdmission(job, c, most)
	a.Job, a.DefaultImage = a.Job.ExpandSets(), byDefault
	a.image()
	if most != nil {
		a.Within = ceiling.Bounded(most.Regions)
	}
	a.regions()
	return a, a.hold()
}

func newAdmission(job contract.Job, c *config.Config, most *ceiling.Ceiling) *admission {
	a := &admission{Submission: events.Submission{Job: withImage(job.WithDefaults()), Policy: c.Version}, stated: job, config: c, ceiling: most}
	a.repository()
	a.source()
	return a
}

// Canonical is a stated job in the form in which two are compared. It owes nothing to the policy, the default
// image, or what a tag or an object in S3 holds, so a change in those does not make a repeated job another one.
func Canonical(job contract.Job, c *config.Config) contract.Job {
	return canonical(job, c).ExpandSets()
}

func canonical(job contract.Job, c *config.Config) contract.Job {
	job = newAdmission(job, c, nil).Job
	for name, file := range job.Files {
		if file.S3 != "" {
			file.Blob = ""
			job.Files[name] = file
		}
	}
	return job
}

// Fingerprint is the digest of a job's Canonical form, but with its host sets as they were written, since a later
// release may give one other hosts.
func Fingerprint(job contract.Job, c *config.Config) (string, error) {
	text, err := json.Marshal(canonical(job, c))
	return events.BlobOf(text).Digest, err
}

// repository makes a repository that the operator lists the job's source.
func (a *admission) repository() {
	name, given := a.Job.Input["repository"], a.Job.Source
	if listed, ok := a.config.Repositories[name]; ok {
		source := *cmp.Or(given, &contract.Source{Git: listed.URL})
		if source.Git != listed.URL {
			a.refuse("source", fmt.Sprintf("the input repository is %s, which the operator lists, so the job cannot name another source", name), "remove source")
		}
		a.Repository, a.Job.Source = name, &source
		return
	}
	for _, name := range slices.Sorted(maps.Keys(a.config.Repositories)) {
		// Tenants may each have their own name, and credential, for one URL.
		ours := a.ceiling == nil || a.ceiling.Repositories.Has(name)
		if ours && given != nil && git.IsHTTP(given.Git) && given.Git == a.config.Repositories[name].URL {
			a.Repository = name
			return
		}
	}
}

func (a *admission) source() {
	const local = "is a path on the caller's machine, and no service reads one"
	const upload = "submit with the triplane command or the Go client, which upload it"
	for _, name := range slices.Sorted(maps.Keys(a.Job.Files)) {
		if a.Job.Files[name].Path != "" {
			a.refuse("files."+name, local, upload)
		}
	}
	var source contract.Source
	if a.Job.Source != nil {
		source = a.Job.SourceAtBase()
		a.Job.Source = &source
	}
	if source.Dir != "" || source.Git != "" && a.Repository == "" && !git.IsHTTP(source.Git) {
		a.refuse("source", local, upload)
	}

	switch base := a.Job.Input["base_commit"]; {
	case base == "":
	case source.Commit == "":
		a.refuse("input.base_commit", "no commit is checked out", "give a git source, or a repository that the operator lists")
	case !sameCommit(source.Commit, base):
		a.refuse("input.base_commit", fmt.Sprintf("is %s, but the source is at %s", base, source.Commit), "give the id of the commit that is checked out")
	}
}

func sameCommit(checkedOut, base string) bool {
	const shortest = 4
	return checkedOut == base || git.IsID(checkedOut) && len(base) >= shortest && strings.HasPrefix(checkedOut, strings.ToLower(base))
}

func (a *admission) grants() {
	terms := a.Job.Contract.Execution
	a.Grants = a.config.Grants(terms)
	defer a.grantRules()
	if a.ceiling != nil {
		// No secret is lent under a ceiling: the executor would give it to any job that knew its name.
		a.Grants = slices.DeleteFunc(a.Grants, func(name string) bool { return !a.ceiling.Credentials.Has(name) })
		return
	}
	for _, resource := range slices.Sorted(maps.Keys(terms.Authority)) {
		if strings.HasPrefix(resource, config.LoanPrefix) && terms.Authority[resource] == contract.Write && terms.Network.CredentialMode == contract.HostBrokered {
			a.Grants = append(a.Grants, resource)
		}
	}
}

// replies keeps what a job's steps receive, which travels in one message, within a message's size.
func (a *admission) replies() {
	const mostActions, mostSignals = 16, 32
	actions, signals := 0, 0
	for _, step := range a.Job.Steps {
		switch {
		case step.Action != "":
			actions++
		case step.WaitFor != "":
			signals++
		}
	}
	if actions > mostActions || signals > mostSignals {
		a.refuse("steps", fmt.Sprintf("a job may have %d action steps and %d wait_for steps", mostActions, mostSignals), "split it into several jobs")
	}
}
