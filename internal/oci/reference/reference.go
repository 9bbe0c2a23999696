// Package reference reads the names of OCI images, and the patterns by which a policy lists them. It does no I/O.
package reference

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/triplane-run/triplane/internal/lazy"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// DockerHub is the registry of a name that gives none.
const DockerHub = "docker.io"

// Reference is an image's name in the one form in which it is compared: node is docker.io/library/node:latest.
type Reference struct {
	// Registry is a host, with its port if one was given.
	Registry, Path string
	// Digest, if there is one, says which image this is, and Tag is then only a remark.
	Tag, Digest string
}

// The distribution specification's rules.
var (
	pathForm = lazy.Regexp(`^[a-z0-9]+((\.|_|__|-+|/)[a-z0-9]+)*$`)
	tagForm  = lazy.Regexp(`^\w[\w.-]{0,127}$`)
)

// Parse reads a name as Docker does. Its error is a contract.Problem.
func Parse(text string) (Reference, error) {
	const longestPath = 255
	r := split(text)
	var wrong string
	var err error
	r.Registry, err = Registry(r.Registry)
	r.completePath() // only now is "docker.io." known for Docker Hub
	switch {
	case err != nil, !namesHost(r.Registry): // "acme." loses its dot, and would be read again as a part of Docker Hub
		wrong = "its registry is not a host, or a host and a port"
	case !pathForm().MatchString(r.Path) || len(r.Path) > longestPath:
		wrong = "its repository must be lower-case letters and digits, parted by one of . _ - /"
	case r.Tag != "" && !tagForm().MatchString(r.Tag), strings.HasSuffix(text, ":"), strings.Contains(text, ":@"):
		wrong = "its tag must be 1 to 128 letters, digits and . _ -"
	case strings.Contains(text, "@") && !events.ValidDigest(r.Digest):
		wrong = "its digest must be sha256: and 64 lower-case hex digits"
	case events.ValidDigest(text):
		wrong = "a digest needs a repository before it"
	case r.Digest == "":
		r.Tag = cmp.Or(r.Tag, "latest")
	}
	if wrong != "" {
		return Reference{}, contract.Problem{
			Message: fmt.Sprintf("%s is not an image's name: %s", strictyaml.Quote(text), wrong),
			Fix:     "write it like node:24, ghcr.io/acme/tools:1 or node@sha256:...",
		}
	}
	return r, nil
}

// split takes a name or a pattern apart, and fills in what Docker Hub's leave out.
func split(text string) (r Reference) {
	r.Path, r.Digest, _ = strings.Cut(text, "@")
	if colon := strings.LastIndexByte(r.Path, ':'); colon > strings.LastIndexByte(r.Path, '/') {
		r.Path, r.Tag = r.Path[:colon], r.Path[colon+1:]
	}
	r.Registry = DockerHub
	if first, rest, ok := strings.Cut(r.Path, "/"); ok && namesHost(first) {
		r.Registry, r.Path = unalias(strings.ToLower(first)), rest
	}
	r.completePath()
	return r
}

// completePath puts Docker Hub's official images in their namespace.
func (r *Reference) completePath() {
	if r.Registry == DockerHub && !strings.Contains(r.Path, "/") && r.Path != "**" {
		r.Path = "library/" + r.Path
	}
}

// namesHost tells a registry from the first part of a repository.
func namesHost(first string) bool { return strings.ContainsAny(first, ".:") || first == "localhost" }

func unalias(registry string) string {
	if registry == "index.docker.io" || registry == "registry-1.docker.io" {
		return DockerHub
	}
	return registry
}

// Registry returns a host, or a host and a port, as a Reference has it.
func Registry(text string) (string, error) {
	rule, err := contract.ParseNetworkRule(text)
	if err != nil {
		return "", err
	}
	if strings.ContainsAny(text, "*/") {
		return "", contract.Problem{Message: strictyaml.Quote(text) + " is not one host", Fix: "write it like registry.example.com:5000"}
	}
	host, _, _ := strings.Cut(rule.Host, "/") // a rule has an address as a range
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	if len(rule.Ports) > 0 {
		host = fmt.Sprintf("%s:%d", host, rule.Ports[0])
	}
	return unalias(host), nil
}

// Repository is the name without its tag and digest.
func (r Reference) Repository() string { return r.Registry + "/" + r.Path }

func (r Reference) String() string {
	text := r.Repository()
	if r.Tag != "" {
		text += ":" + r.Tag
	}
	if r.Digest != "" {
		text += "@" + r.Digest
	}
	return text
}
