package firewall

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

// domain is one entry of Vercel's policy. Which entry judges a name that several cover is not documented, so
// each is complete by itself, and only an exact name's has credentials.
type domain struct {
	name string
	// allow has the rules that cover all of it.
	allow      []contract.NetworkRule
	grants     []grant
	refusePush bool
}

func newDomain(name string, allow []contract.NetworkRule, grants []grant, refusePush bool) domain {
	d := domain{name: name, refusePush: refusePush}
	for _, r := range allow {
		if r.CoversHost(contract.NetworkRule{Host: name}) {
			d.allow = append(d.allow, r)
		}
	}
	for _, g := range grants {
		if g.scope.Host == name {
			d.grants, d.refusePush = append(d.grants, g), d.refusePush || g.GitReadOnly
		}
	}
	return d
}

// rules are in order, since the first that matches wins.
func (d domain) rules() (rules []vercelapi.Rule, err error) {
	if len(d.grants) == 0 && slices.ContainsFunc(d.allow, func(r contract.NetworkRule) bool { return r.TLS == contract.Passthrough }) {
		return nil, nil
	}
	if d.refusePush {
		for _, m := range pushes {
			rules = append(rules, forbid(m))
		}
	}
	if d.name == policy.Anywhere {
		return rules, nil
	}
	if len(d.grants) > 0 || !d.unbounded() {
		rules = append(rules, d.bare(disguised))
	}
	brokered, err := d.brokered()
	if err != nil {
		return nil, err
	}
	rules = append(rules, brokered...)
	if d.unbounded() {
		rules = append(rules, d.pass(vercelapi.Match{}, nil))
	} else {
		for _, r := range d.allow {
			rules = append(rules, d.pass(matchOf(r), nil))
		}
	}
	return append(rules, forbid(vercelapi.Match{})), nil
}

// unbounded reports whether every request is allowed.
func (d domain) unbounded() bool {
	return slices.ContainsFunc(d.allow, func(r contract.NetworkRule) bool { return len(r.Methods)+len(r.Paths) == 0 })
}

// bare is for requests that cannot be judged. They get no credential, and pass only where every request does.
func (d domain) bare(m vercelapi.Match) vercelapi.Rule {
	if d.unbounded() {
		return d.pass(m, nil)
	}
	return forbid(m)
}

// pass lets a request go to this domain, and to no other that shares its servers.
func (d domain) pass(m vercelapi.Match, add map[string]string) vercelapi.Rule {
	headers := map[string]string{}
	maps.Copy(headers, add)
	if suffix, wildcard := strings.CutPrefix(d.name, "*"); wildcard {
		// There is no one Host to set, so the guest's own must be of the domain. A rule has to set something.
		host := vercelapi.Pair{Key: vercelapi.Text{Exact: "host"}, Value: regex(`(?i)^[a-z0-9_.-]+` + regexp.QuoteMeta(suffix) + `(:443)?$`)}
		m.Headers, headers["Via"] = append(slices.Clip(m.Headers), host), "1.1 triplane"
	} else {
		headers["Host"] = d.name
	}
	return vercelapi.Rule{Match: m, Transform: []vercelapi.Transform{{Headers: headers}}}
}

func forbid(m vercelapi.Match) vercelapi.Rule {
	return vercelapi.Rule{Match: m, Response: &vercelapi.Response{
		StatusCode: http.StatusForbidden, ContentType: "text/plain", Body: "triplane: the job's contract does not allow this request\n",
	}}
}
