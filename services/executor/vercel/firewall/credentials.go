package firewall

import (
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/gateway/broker"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// grant is a credential, with the requests that it is for.
type grant struct {
	broker.Grant
	scope                      contract.NetworkRule
	header, value, placeholder string
}

// usualMethods leave out TRACE, whose answer is the request.
var usualMethods = []string{
	http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions,
}

func credentials(n sandbox.Network) (grants []grant, err error) {
	for _, from := range n.Grants {
		if err := refuse("the credential "+from.Name, placement.KindsOfGrant(from.Host, from.Paths, from.Rate.N > 0)); err != nil {
			return nil, err
		}
		g := grant{Grant: from, placeholder: n.Placeholders[from.GuestEnv]}
		if g.scope, g.header, g.value, err = from.Sent(); err != nil {
			return nil, err
		}
		if len(g.scope.Methods) == 0 {
			g.scope.Methods = usualMethods
		}
		g.scope.Methods = slices.DeleteFunc(slices.Clone(g.scope.Methods), func(m string) bool { return m == http.MethodTrace || m == "TRACK" })
		if len(g.scope.Methods) > 0 {
			grants = append(grants, g)
		}
	}
	return grants, nil
}

// brokered returns the rules that add credentials. As at the gateway, a request that carries a grant's placeholder
// gets that grant, and any other the first that covers it.
func (d domain) brokered() (rules []vercelapi.Rule, err error) {
	if slices.ContainsFunc(d.grants, func(g grant) bool { return g.GitReadOnly }) {
		rules = append(rules, d.bare(header("Upgrade", anything)), d.bare(vercelapi.Match{
			Method: []string{http.MethodPost}, Path: regex(fetchService + "$"), Query: []vercelapi.Pair{{Key: anything, Value: anything}},
		}))
	}
	var unasked []vercelapi.Rule
	for _, g := range d.grants {
		matches, err := d.matches(g)
		if err != nil {
			return nil, fmt.Errorf("the credential %s: %w", g.Name, err)
		}
		for _, m := range matches {
			rules = append(rules, d.asked(g, m)...)
			unasked = append(unasked, d.pass(m, d.headers(g)))
		}
	}
	return append(rules, unasked...), nil
}

const fetchService = "git-upload-pack"

// matches are the requests that both the grant and the network cover.
func (d domain) matches(g grant) (matches []vercelapi.Match, err error) {
	scopes := []contract.NetworkRule{g.scope}
	if !d.unbounded() {
		if scopes, err = policy.Both(d.allow, scopes); err != nil {
			return nil, err
		}
	}
	if g.GitReadOnly {
		scopes, err = policy.Both(scopes, []contract.NetworkRule{
			{Host: d.name, Methods: []string{http.MethodGet, http.MethodHead}},
			{Host: d.name, Methods: []string{http.MethodPost}, Paths: []string{"/**/" + fetchService}},
		})
	}
	for _, scope := range scopes {
		m := matchOf(scope)
		if g.GitReadOnly && slices.Contains(scope.Methods, http.MethodPost) {
			m.Headers = header("Content-Type", vercelapi.Text{Exact: "application/x-" + fetchService + "-request"}).Headers
		}
		matches = append(matches, m)
	}
	return matches, err
}

// headers are a grant's own, and those of the others that cover the same requests: an id beside its key, say.
func (d domain) headers(g grant) map[string]string {
	headers := map[string]string{g.header: g.value}
	for _, other := range d.grants {
		covers := reflect.DeepEqual(other.scope, g.scope) && other.GitReadOnly == g.GitReadOnly
		if _, taken := headers[other.header]; covers && !taken {
			headers[other.header] = other.value
		}
	}
	return headers
}

// usualHeaders are where a lent secret's placeholder is looked for. Vercel sets headers, and replaces no text in them.
var usualHeaders = []struct{ name, prefix string }{
	{"Authorization", ""}, {"Authorization", "token "}, {"X-Api-Key", ""}, {"Api-Key", ""}, {"X-Goog-Api-Key", ""}, {"Private-Token", ""},
}

// asked returns the rules for requests that carry a grant's placeholder.
func (d domain) asked(g grant, m vercelapi.Match) (rules []vercelapi.Rule) {
	with := func(name string, value vercelapi.Text) vercelapi.Match {
		carrying := m
		carrying.Headers = slices.Concat(m.Headers, header(name, value).Headers)
		return carrying
	}
	if g.placeholder == "" {
		return nil
	}
	if g.AnyHeader {
		for _, h := range usualHeaders {
			add := map[string]string{h.name: h.prefix + strings.TrimSpace(g.Secret)}
			rules = append(rules, d.pass(with(h.name, vercelapi.Text{Exact: h.prefix + g.placeholder}), add))
		}
	}
	if len(d.grants) > 1 {
		rules = append(rules, d.pass(with(g.header, regex(regexp.QuoteMeta(g.placeholder))), d.headers(g)))
	}
	return rules
}
