package ceiling

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
)

const (
	contractField  = "agent_compute_contract"
	controlField   = contractField + ".control_plane."
	executionField = contractField + ".execution_plane."
	evidenceField  = contractField + ".evidence_plane."
)

// Request is a job, and what its names stand for in the operator's config.
type Request struct {
	// Job is as Stated gives it.
	Job contract.Job
	// Repository is the operator's name for the source. Fetches is the URL of any other that an executor would fetch.
	Repository, Fetches string
	// Region and Failover are what the contract's regions come to, which may be near something.
	Region   string
	Failover []string
	// DefaultImage is the operator's, if there is one.
	DefaultImage string
	// Authority gives that of each of the operator's credentials.
	Authority map[string]map[string]contract.Access
	// Undo gives the action that reverses each action that has one.
	Undo map[string]string
	// Inputs gives, for each file in S3, the operator's names for the places that hold it.
	Inputs map[string][]string
	// Private are the names that the operator lets lead to addresses that are not public. No port stands for all.
	Private []contract.NetworkRule
}

// Judge refuses a job that is above the ceiling, with an *events.Error that lists every rule that it breaks.
func (c *Ceiling) Judge(r Request) error {
	j := judgement{Ceiling: c, Request: r, terms: r.Job.Contract}
	j.registration()
	j.sandbox()
	j.regions()
	j.source()
	j.network()
	j.authority()
	j.actions()
	j.amounts()
	j.keeping()
	j.lifetimes()
	j.drives()
	j.setupCache()
	return refusal(j.problems)
}

type judgement struct {
	*Ceiling
	Request
	terms    *contract.Contract
	problems contract.Problems
}

// refuse names the field, what it asks for, the rule that this breaks with all that the rule allows, and the remedy.
func (j *judgement) refuse(field, asked, rule, allowed, fix string) {
	j.problems.Add(contract.Problem{
		Field:   field,
		Message: fmt.Sprintf("%s is above the ceiling %q of policy version %q, whose rule %s allows %s", asked, j.Name, j.Version, rule, allowed),
		Fix:     fix + ", or ask the operator to change " + Field(j.Name, rule),
	})
}

func only[T any](entries []T) string {
	const longest = 10
	if len(entries) == 0 {
		return "none"
	}
	var words []string
	for _, entry := range entries[:min(len(entries), longest)] {
		words = append(words, fmt.Sprint(entry))
	}
	if len(entries) > longest {
		words = append(words, "...")
	}
	return "only " + strings.Join(words, ", ")
}

func (j *judgement) registration() {
	if on(j.RegisteredOnly) && j.Job.ContractName == "" {
		j.refuse("contract", "a job that names no registered contract", "registered_only", "only those that do", "name one that `triplane contracts` lists")
	}
}

func (j *judgement) sandbox() {
	e := j.terms.Execution
	if weakest := cmp.Or(j.Isolation, contract.Namespace); e.Isolation != "" && !e.Isolation.AtLeast(weakest) {
		j.refuse(executionField+"isolation", "accepting "+string(e.Isolation), "isolation", "nothing weaker than "+string(weakest), "remove it")
	}
	if Sandboxed(j.Job) {
		j.image(ImageField(j.Job), cmp.Or(e.Image, contract.HostImage))
	}
}

func (j *judgement) regions() {
	regions := Bounded(j.Regions)
	judge := func(field, region string) {
		if region != "" && regions != nil && !slices.Contains(regions, region) {
			j.refuse(field, "the region "+region, "regions", only(regions), "use one of those")
		}
	}
	judge(executionField+"region", j.Region)
	for _, region := range j.Failover {
		judge(executionField+"failover_regions", region)
	}
}

func (j *judgement) source() {
	if j.Repository != "" {
		field := "source.git"
		if j.Job.Input["repository"] == j.Repository {
			field = "input.repository"
		}
		if !j.Repositories.Has(j.Repository) {
			j.refuse(field, "the repository "+j.Repository, "repositories", only(j.Repositories), "use another source")
		}
		return
	}
	if j.Fetches == "" {
		return
	}
	var address GitURL
	switch err := address.Set(j.Fetches); {
	case err != nil:
		j.refuse("source.git", `a URL with a user, "..", "%", "?" or the like`, "git_urls", only(j.GitURLs), "write it plainly")
	case !slices.ContainsFunc(j.GitURLs, func(own GitURL) bool { return own.covers(address) }):
		j.refuse("source.git", "fetching "+address.String(), "git_urls", only(j.GitURLs), "clone it and give the folder")
	}
}

func (j *judgement) authority() {
	asked := j.terms.Execution.Authority
	for _, resource := range slices.Sorted(maps.Keys(asked)) {
		most := cmp.Or(j.Ceiling.Authority[resource], contract.None)
		for name, authority := range j.Request.Authority {
			if j.Credentials.Has(name) && !most.Covers(authority[resource]) {
				most = authority[resource]
			}
		}
		if !most.Covers(asked[resource]) {
			what := fmt.Sprintf("%s authority over %s", asked[resource], resource)
			j.refuse(strictyaml.Key(executionField+"authority", resource), what, "credentials", only(j.Credentials), "write "+string(most))
		}
	}
}

func (j *judgement) actions() {
	judge := func(field, name string) {
		switch undo := j.Undo[name]; {
		case !j.Actions.Has(name):
			j.refuse(field, "the action "+name, "actions", only(j.Actions), "remove it")
		case undo != "" && !j.Actions.Has(undo):
			j.refuse(field, "the action "+undo+", which undoes "+name+",", "actions", only(j.Actions), "remove "+name)
		}
	}
	// A step can call only what the contract lists.
	for i, name := range j.terms.Control.Actions {
		judge(strictyaml.Index(controlField+"actions", i), name)
	}
	if j.Job.Promote != nil {
		judge("promote.action", j.Job.Promote.Action)
	}
}

func (j *judgement) amounts() {
	own, usual := askedOf(j.Job), askedOf(contract.Job{}.WithDefaults())
	resources := contract.DefaultResources()
	atMost(j, executionField, "resources.cpu", own.Resources.CPU, j.Resources.CPU, resources.CPU)
	atMost(j, executionField, "resources.memory", own.Resources.Memory, j.Resources.Memory, resources.Memory)
	atMost(j, executionField, "resources.disk", own.Resources.Disk, j.Resources.Disk, resources.Disk)
	atMost(j, executionField, "resources.processes", own.Resources.Processes, j.Resources.Processes, resources.Processes)
	atMost(j, executionField, "limits.log_size", own.Limits.LogSize, j.Limits.LogSize, usual.Limits.LogSize)
	atMost(j, executionField, "limits.artifact_size", own.Limits.ArtifactSize, j.Limits.ArtifactSize, usual.Limits.ArtifactSize)
	atMost(j, executionField, "limits.diff_size", own.Limits.DiffSize, j.Limits.DiffSize, usual.Limits.DiffSize)
	atMost(j, controlField, "max_attempts", own.MaxAttempts, j.MaxAttempts, usual.MaxAttempts)
	atMost(j, "", "timeout", own.Timeout, j.Timeout, own.Timeout)
	if most := cmp.Or(j.sessionSeconds(), usual.SessionTimeoutSeconds); own.SessionTimeoutSeconds > most {
		j.refuse(executionField+"session_timeout_seconds", fmt.Sprint(own.SessionTimeoutSeconds), "session_timeout", fmt.Sprintf("at most %d seconds", most), "ask for less")
	}
}

// atMost judges a term that has the same name as its rule.
func atMost[T cmp.Ordered](j *judgement, section, rule string, asked, bound, usual T) {
	if most := cmp.Or(bound, usual); asked > most {
		j.refuse(section+rule, fmt.Sprint(asked), rule, fmt.Sprint("at most ", most), "ask for less")
	}
}

// keeping judges where a job's files lie, and for how long.
func (j *judgement) keeping() {
	evidence := j.terms.Evidence
	days := func(allowed string) {
		j.refuse(evidenceField+"retain_days", fmt.Sprintf("keeping the evidence for %d days", evidence.RetainDays), "retain_days", allowed, "remove it")
	}
	switch asked, bound := evidence.RetainDays, j.RetainDays; {
	case asked == 0:
	case bound == nil:
		days("no contract to set that")
	case asked < bound.Min:
		days(fmt.Sprint("no fewer than ", bound.Min))
	case asked > cmp.Or(bound.Max, asked):
		days(fmt.Sprint("at most ", bound.Max))
	}
	if destinations := j.Stores.Destinations(); evidence.Destination != "" && !destinations.Has(evidence.Destination) {
		j.refuse(evidenceField+"destination", "the destination "+evidence.Destination, "stores.evidence", only(destinations), "remove it")
	}
	keeps := func(field string, asked bool) {
		if asked && !on(j.KeepWorkspace) {
			j.refuse(field, "keeping the job's files", "keep_workspace", "none to outlive it", "remove it")
		}
	}
	keeps(contractField+".cleanup.delete_ephemeral_workspace", j.terms.Cleanup.KeepsWorkspace())
	keeps(executionField+"persistent", j.terms.Execution.Persistent)
	for _, name := range slices.Sorted(maps.Keys(j.Inputs)) {
		if !slices.ContainsFunc(j.Inputs[name], j.Stores.Inputs.Has) {
			j.refuse(strictyaml.Key("files", name), "reading "+j.Job.Files[name].S3, "stores.inputs", only(j.Stores.Inputs), "upload the file")
		}
	}
}
