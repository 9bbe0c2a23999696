package config

import (
	"cmp"
	"fmt"

	"github.com/triplane-run/triplane/internal/lazy"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Action is a write to another system, made by the scheduler. It has exactly one of Git, GitHub and HTTP.
type Action struct {
	Git    *GitAction    `json:"git"`
	GitHub *GitHubAction `json:"github"`
	HTTP   *HTTPAction   `json:"http"`
	// Undo names an HTTP action that reverses this one if the job later does not succeed.
	Undo string `json:"undo"`
	// Timeout bounds one try. The default is 30 seconds.
	Timeout contract.Duration `json:"timeout"`
}

// GitAction commits the sealed diff on the base, and pushes that as a new branch.
type GitAction struct {
	// URL is by default the repository that the job's input names.
	URL string `json:"url"`
	// Branch is a template. The default is triplane/{job}.
	Branch     string `json:"branch"`
	Credential string `json:"credential"`
}

// GitHubAction is a GitAction, and then a pull request.
type GitHubAction struct {
	GitAction
	// Base is the branch to merge into.
	Base string `json:"base"`
	// APIURL and Repository, which is owner/name, follow from the URL by default.
	APIURL     string `json:"api_url"`
	Repository string `json:"repository"`
	Draft      bool   `json:"draft"`
}

// HTTPAction posts something sealed, with an Idempotency-Key.
type HTTPAction struct {
	// URL and Reconcile are templates. Reconcile is a GET that answers 200 for done, and 404 for not.
	URL       string `json:"url"`
	Reconcile string `json:"reconcile"`
	Body      Body   `json:"body"`
	// Deduplicates says that the receiver honours Idempotency-Key.
	Deduplicates bool   `json:"deduplicates"`
	Credential   string `json:"credential"`
}

// Body is written as inputs, which is the default, as output, or as a map with one of its fields.
type Body struct {
	Output bool `json:"-"`
	// Artifact is a path in the workspace.
	Artifact string `json:"artifact"`
	// Reply names an earlier action or wait_for step.
	Reply string `json:"reply"`
}

// Set implements strictyaml.Scalar.
func (b *Body) Set(text string) error {
	if b.Output = text == "output"; !b.Output && text != "inputs" {
		return strictyaml.Problem{Message: strictyaml.Quote(text) + " is not a body", Fix: "write inputs, output, {artifact: PATH} or {reply: STEP}"}
	}
	return nil
}

// Push returns the git part of an action, or nil for an HTTP one.
func (a Action) Push() *GitAction {
	if a.GitHub != nil {
		return &a.GitHub.GitAction
	}
	return a.Git
}

// Terms describes an action as a job with that repository would call it. It is zero if there is none.
func (c *Config) Terms(name, repository string) events.ActionTerms {
	a, ok := c.Actions[name]
	if !ok {
		return events.ActionTerms{}
	}
	terms := events.ActionTerms{Pause: contract.ProductionAction, Undo: a.Undo}
	var more string // how long a try may take, and with which credential, may change while a job waits
	if push := a.Push(); push != nil {
		terms.Pause = contract.PullRequestCreation
		terms.Target = fmt.Sprintf("the branch %s of %s", push.BranchTemplate(), push.Remote(c, repository))
		if hub := a.GitHub; hub != nil {
			terms.Target += ", with a pull request into " + hub.Base
			more = hub.APIURL + " " + hub.Repository
		}
	} else {
		terms.Target = "POST " + a.HTTP.URL
		more = fmt.Sprintf("%t %q %q", a.HTTP.Body.Output, a.HTTP.Body.Artifact, a.HTTP.Body.Reply)
	}
	terms.Definition = events.BlobOf([]byte(terms.Target + "\n" + more)).Digest
	return terms
}

// Remote is where the action pushes, for a job with that repository.
func (a GitAction) Remote(c *Config, repository string) string {
	return cmp.Or(a.URL, c.Repositories[repository].URL)
}

// BranchTemplate is Branch, or its default.
func (a GitAction) BranchTemplate() string { return cmp.Or(a.Branch, "triplane/{job}") }

// Templates returns the fields of an action that Expand fills in.
func (a Action) Templates() []string {
	if a.HTTP != nil {
		return []string{a.HTTP.URL, a.HTTP.Reconcile}
	}
	return []string{a.Push().Branch}
}

var placeholderForm = lazy.Regexp(`\{[^{}]*\}`)

// Expand replaces each {name} in a template: job, key, or input.NAME.
func Expand(template string, value func(name string) string) string {
	return placeholderForm().ReplaceAllStringFunc(template, func(placeholder string) string {
		return value(placeholder[1 : len(placeholder)-1])
	})
}
