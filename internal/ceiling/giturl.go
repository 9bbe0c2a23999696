package ceiling

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/strictyaml"
)

// GitURL is a repository's address, or the start of several. It covers whole folders of the path:
// https://git.test/acme has acme/shop.git, and not acme-labs/shop.git.
type GitURL struct {
	// Origin is the scheme, the host in lower case and the port.
	Origin string   `json:"-"`
	Path   []string `json:"-"`
}

// Set implements strictyaml.Scalar. It takes only a URL that every client and server reads in one way: with no
// user, query, fragment, escape, parameter or dot segment.
func (g *GitURL) Set(text string) error {
	const safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.~+:/[]"
	unplain := strictyaml.Problem{Message: "is not a plain http or https URL", Fix: `write it like https://git.example.com/acme, with no user, "..", "%", "?" or "*"`}
	u, err := url.Parse(text)
	if err != nil || strings.Trim(text, safe) != "" || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return unplain
	}
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	g.Origin = u.Scheme + "://" + strings.ToLower(strings.TrimSuffix(u.Host, ":"+u.Port())) + ":" + port
	g.Path = strings.Split(strings.TrimSuffix(u.Path, "/"), "/")[1:]
	if slices.ContainsFunc(g.Path, func(segment string) bool { return strings.Trim(segment, ".") == "" }) {
		return unplain
	}
	return nil
}

func (g GitURL) String() string {
	origin := g.Origin
	if strings.HasPrefix(origin, "https:") {
		origin = strings.TrimSuffix(origin, ":443")
	}
	return strings.Join(append([]string{origin}, g.Path...), "/")
}

func (g GitURL) covers(other GitURL) bool {
	return g.Origin == other.Origin && len(g.Path) <= len(other.Path) && slices.Equal(g.Path, other.Path[:len(g.Path)])
}
