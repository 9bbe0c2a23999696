package config

import (
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
)

type checker struct {
	*Config
	problems strictyaml.Problems
}

func (c *checker) report(field, message, fix string) {
	c.problems.Add(strictyaml.Problem{Field: field, Message: message, Fix: fix})
}

// check finds what is wrong within the file. A section with a method of its own also anchors its paths there.
// It leaves the secrets unread, since each service has only its own.
func (c *Config) check() strictyaml.Problems {
	k := &checker{Config: c}
	if info, err := os.Stat(c.Contracts); c.Contracts != "" && (err != nil || !info.IsDir()) {
		k.report("contracts", "there is no folder "+c.Contracts, "make it, or remove the field")
	}
	for name, credential := range c.Credentials {
		k.credential(strictyaml.Key("credentials", name), credential)
	}
	for name, repository := range c.Repositories {
		field := strictyaml.Key("repositories", name)
		k.gitURL(field+".url", repository.URL)
		k.credentialName(field+".credential", repository.Credential)
	}
	for name, action := range c.Actions {
		k.action(strictyaml.Key("actions", name), action)
	}
	for _, section := range []func(){k.nats, k.access, k.webhooks, k.policy, k.pools, k.images, k.stores, k.history, k.telemetry} {
		section()
	}
	return k.problems
}

func (c *checker) credential(field string, credential Credential) {
	if (credential.FromEnv == "") == (credential.FromFile == "") {
		c.report(field, "must say where the secret is", "give from_env or from_file, and not both")
	}
	for resource, access := range credential.Authority {
		if access != contract.Read && access != contract.Write {
			c.report(strictyaml.Key(field+".authority", resource), "must be read or write", "to grant it to no job, leave authority out")
		}
	}
	if len(credential.Authority) > 0 && credential.Host == "" {
		c.report(field+".host", "is missing", "a credential with authority is sent to one host: name it")
	}
	if credential.Header != "" && credential.BasicUser != "" {
		c.report(field, "has both header and basic_user", "keep one")
	}
	if name, value, _ := strings.Cut(credential.Header, ":"); credential.Header != "" && (name == "" || !strings.Contains(value, "{secret}")) {
		c.report(field+".header", "must be a header with {secret} in its value", `write it like "`+DefaultHeader+`"`)
	}
}

func (c *checker) credentialName(field, name string) {
	if _, ok := c.Credentials[name]; name != "" && !ok {
		c.report(field, "no credential is named "+strictyaml.Quote(name), strictyaml.Suggest(name, slices.Sorted(maps.Keys(c.Credentials))))
	}
}

func (c *checker) gitURL(field, address string) {
	if address == "" {
		c.report(field, "is missing", "give the repository's URL or path")
	}
	if parsed, err := url.Parse(address); git.IsHTTP(address) && (err != nil || parsed.User != nil) {
		c.report(field, "must be a URL without a user or a password, because evidence shows it", "name a credential instead")
	}
}
