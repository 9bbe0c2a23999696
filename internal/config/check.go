package config

import (
	"errors"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/strictyaml"
)

// checker finds what is wrong within a config, and makes its paths absolute and its hosts canonical as it goes.
type checker struct {
	*Config
	positions *strictyaml.Positions
	problems  strictyaml.Problems
}

func (c *checker) report(field, message, fix string) {
	c.problems.Add(strictyaml.Problem{Field: field, Message: message, Fix: fix})
}

func (c *checker) warn(field, message, fix string) {
	c.positions.Warn(strictyaml.Problem{Field: field, Message: message, Fix: fix})
}

// reportAt reports an error that is a Problem, if there is one.
func (c *checker) reportAt(field string, err error) {
	if problem, ok := errors.AsType[strictyaml.Problem](err); ok {
		c.report(field, problem.Message, problem.Fix)
	}
}

// check leaves the secrets unread, since each service has only its own.
func (c *Config) check(positions *strictyaml.Positions) strictyaml.Problems {
	k := &checker{Config: c, positions: positions}
	k.folder("contracts", &c.Contracts)
	for i := range c.HostImage.Folders {
		k.anchor(strictyaml.Index("host_image.folders", i), &c.HostImage.Folders[i])
	}
	for name, repository := range c.Repositories {
		field := strictyaml.Key("repositories", name)
		k.gitURL(field+".url", &repository.URL)
		k.credentialName(field+".credential", repository.Credential)
		c.Repositories[name] = repository
	}
	for name, action := range c.Actions {
		k.action(strictyaml.Key("actions", name), action)
	}
	for _, section := range []func(){
		k.credentials, k.gateway, k.drivers, k.nats, k.access, k.webhooks, k.policy, k.pools, k.images, k.stores, k.history, k.telemetry, k.zeros,
	} {
		section()
	}
	return k.problems
}

// anchor makes a path that is relative to the config file absolute.
func (c *checker) anchor(field string, path *string) { c.anchorOr(c.warn, field, path) }

// anchorStore is anchor for a path that is made if it is missing, so that nothing later would show a slip in it.
func (c *checker) anchorStore(field string, path *string) { c.anchorOr(c.report, field, path) }

func (c *checker) anchorOr(doubt func(field, message, fix string), field string, path *string) {
	if first, _, _ := strings.Cut(*path, "/"); first == "~" || strings.HasPrefix(first, "$") {
		doubt(field, "only a shell replaces "+strictyaml.Quote(first), "write the whole path, or start it with ./ for a file of that name")
	}
	if *path != "" && !filepath.IsAbs(*path) {
		*path = filepath.Join(filepath.Dir(c.Path), *path)
	}
}

// folder anchors a folder that must be there, if it is named.
func (c *checker) folder(field string, path *string) {
	c.anchor(field, path)
	if info, err := os.Stat(*path); filepath.IsAbs(*path) && (err != nil || !info.IsDir()) {
		c.report(field, "there is no folder "+*path, "make it, or remove the field")
	}
}

func (c *checker) credentialName(field, name string) {
	if _, ok := c.Credentials[name]; name != "" && !ok {
		c.report(field, "no credential is named "+strictyaml.Quote(name), strictyaml.Suggest(name, slices.Sorted(maps.Keys(c.Credentials))))
	}
}

// keptCredential checks the name of one that only a trusted service may hold.
func (c *checker) keptCredential(field, name, holder string) {
	c.credentialName(field, name)
	if len(c.Credentials[name].Authority) > 0 {
		c.report(field, "the credential "+name+" has authority, so executors hold it and a job could be granted it", "give "+holder+" a credential of its own, with no authority")
	}
}

func (c *checker) gitURL(field string, address *string) {
	switch parsed, err := url.Parse(*address); {
	case *address == "":
		c.report(field, "is missing", "give the repository's URL or path")
	case git.IsHTTP(*address) && (err != nil || parsed.User != nil):
		c.report(field, "must be a URL without a user or a password, because evidence shows it", "name a credential instead")
	case git.IsPath(*address):
		c.anchor(field, address)
	}
}
