package config

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/strictyaml"
)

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
		c.push(field+".git", a.Git)
	case a.GitHub != nil:
		c.gitHub(field+".github", a.GitHub)
	default:
		c.http(field+".http", *a.HTTP)
	}
}

func (c *checker) push(field string, a *GitAction) {
	if a.URL != "" {
		c.gitURL(field+".url", &a.URL)
	}
	if a.Branch != "" && !git.ValidRef(c.template(field+".branch", a.Branch)) {
		c.report(field+".branch", "is not a name that git allows", "write it like triplane/{job}")
	}
	c.keptCredential(field+".credential", a.Credential, "the action")
}

func (c *checker) gitHub(field string, a *GitHubAction) {
	c.push(field, &a.GitAction)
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
	c.keptCredential(field+".credential", a.Credential, "the action")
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
