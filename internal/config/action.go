package config

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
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

// Templates returns the fields of an action that Expand fills in.
func (a Action) Templates() []string {
	if a.HTTP != nil {
		return []string{a.HTTP.URL, a.HTTP.Reconcile}
	}
	return []string{a.Push().Branch}
}

// Expand replaces each {name} in a template: job, key, or input.NAME.
func Expand(template string, value func(name string) string) string {
	return regexp.MustCompile(`\{[^{}]*\}`).ReplaceAllStringFunc(template, func(placeholder string) string {
		return value(placeholder[1 : len(placeholder)-1])
	})
}

func (c *checker) action(field string, a Action) {
	if kinds := slices.DeleteFunc([]bool{a.Git != nil, a.GitHub != nil, a.HTTP != nil}, func(set bool) bool { return !set }); len(kinds) != 1 {
		c.report(field, "must be of one kind", "give exactly one of git, github and http")
		return
	}
	if undo, ok := c.Actions[a.Undo]; a.Undo != "" && !ok {
		c.report(field+".undo", "no action is named "+strictyaml.Quote(a.Undo), strictyaml.Suggest(a.Undo, slices.Sorted(maps.Keys(c.Actions))))
	} else if ok && undo.HTTP == nil {
		c.report(field+".undo", "must name an http action", "a push only ever creates, so it cannot undo")
	}
	switch {
	case a.Git != nil:
		c.push(field+".git", *a.Git)
	case a.GitHub != nil:
		c.gitHub(field+".github", *a.GitHub)
	default:
		c.http(field+".http", *a.HTTP)
	}
}

func (c *checker) push(field string, a GitAction) {
	if a.URL != "" {
		c.gitURL(field+".url", a.URL)
	}
	if a.Branch != "" && !git.ValidRef(c.template(field+".branch", a.Branch)) {
		c.report(field+".branch", "is not a name that git allows", "write it like triplane/{job}")
	}
	c.trustedCredential(field+".credential", a.Credential)
}

func (c *checker) gitHub(field string, a GitHubAction) {
	c.push(field, a.GitAction)
	if a.Credential == "" || a.Base == "" {
		c.report(field, "needs a credential and a base", "write it like {credential: shop-write, base: main}")
	}
	if a.APIURL != "" {
		c.httpURL(field+".api_url", a.APIURL)
	}
}

func (c *checker) http(field string, a HTTPAction) {
	c.httpURL(field+".url", a.URL)
	if a.Reconcile != "" {
		c.httpURL(field+".reconcile", a.Reconcile)
	}
	if a.Body.Artifact != "" && a.Body.Reply != "" {
		c.report(field+".body", "has both artifact and reply", "keep one")
	}
	c.trustedCredential(field+".credential", a.Credential)
}

func (c *checker) httpURL(field, template string) {
	address, err := url.Parse(c.template(field, template))
	if err != nil || !git.IsHTTP(template) || address.Host == "" || address.User != nil || !strings.Contains(template, "//"+address.Host) {
		c.report(field, "must be an http or https URL with a fixed host, and no user or password", "name a credential for secrets")
	}
}

// template returns a sample of what a template gives.
func (c *checker) template(field, text string) string {
	return Expand(text, func(name string) string {
		if name != "job" && name != "key" && !strings.HasPrefix(name, "input.") {
			c.report(field, "{"+name+"} stands for nothing", "use {job}, {key} or {input.NAME}")
		}
		return "x"
	})
}

func (c *checker) trustedCredential(field, name string) {
	c.credentialName(field, name)
	if len(c.Credentials[name].Authority) > 0 {
		c.report(field, "the credential "+name+" has authority, so executors hold it", "give actions a credential of their own, with no authority")
	}
}
