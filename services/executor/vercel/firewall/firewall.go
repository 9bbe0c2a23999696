// Package firewall translates a job's network rules and brokered credentials into Vercel's policy. It does no I/O.
//
// Vercel judges a connection by its SNI alone, and passes a request that matches none of the name's rules. So each
// name gets rules, each rule that passes a request fixes its Host, and each list ends with one that matches all.
package firewall

import (
	"fmt"
	"slices"

	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Lacks says why Vercel cannot have each kind of rule, and what to write instead.
var Lacks = map[events.RuleKind]string{
	events.RulePorts:          "Vercel's firewall does not see ports; leave them out, and for TLS that carries no HTTP write tls: passthrough",
	events.RuleRangeRequests:  "Vercel's firewall reads no request to an allowed range; name the host instead",
	events.RuleCarveOut:       "Vercel's firewall can deny only whole ranges; list what is allowed instead",
	events.RulePatterns:       "only * and ** can be put to Vercel's firewall, in paths that need no escapes",
	events.RuleCredentialRate: "Vercel's firewall counts no requests; grant a credential that has no rate",
	events.RuleCredentialHost: "Vercel's firewall adds credentials only to HTTPS requests for a name",
}

// Caveats are the ways in which a policy that Translate accepts is weaker than the gateway's.
var Caveats = []string{
	"Vercel's firewall does not see ports: an allowed name takes TLS on any port, and an allowed range takes anything",
	"Vercel's firewall is not told to refuse private addresses: allow_all, a name or a range reaches any that Vercel routes, unless a range denies it",
	"Vercel does not check responses, so a server that echoes a brokered secret shows it to the guest",
	"a connection that an on_resume command leaves open may outlast that command's network",
}

// nowhere is a name that cannot exist. Vercel leaves DNS open under a policy that has ranges and no name.
const nowhere = "triplane.invalid"

// Translate fails with sandbox.ErrUnenforceable for what Vercel's rules cannot say.
func Translate(n sandbox.Network) (vercelapi.Policy, error) {
	p, err := translate(n)
	if err != nil {
		return vercelapi.Policy{}, fmt.Errorf("the network %w on Vercel: %w", sandbox.ErrUnenforceable, err)
	}
	return p, nil
}

func translate(n sandbox.Network) (p vercelapi.Policy, err error) {
	allow, deny, err := n.Policy.Flat()
	if err != nil {
		return p, err
	}
	if allow, p.Subnets.Deny, err = subtract(allow, deny); err != nil {
		return p, err
	}
	open := slices.ContainsFunc(allow, func(r contract.NetworkRule) bool { return r.Host == policy.Anywhere })
	var names []string
	for _, r := range allow {
		if err := refuse(r.String(), placement.KindsOfAllow(r)); err != nil {
			return p, err
		}
		if _, isRange := r.Prefix(); isRange {
			p.Subnets.Allow = append(p.Subnets.Allow, r.Host)
		} else if !open || r.Host == policy.Anywhere {
			names = append(names, r.Host)
		}
	}
	grants, err := credentials(n)
	if err != nil {
		return p, err
	}
	for _, g := range grants {
		names = append(names, g.scope.Host)
	}

	p.Domains = map[string][]vercelapi.Rule{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if d := newDomain(name, allow, grants, n.RefusePush); len(d.allow) > 0 {
			if p.Domains[name], err = d.rules(); err != nil {
				return p, err
			}
		}
	}
	return finish(p), nil
}

// finish gives a policy its plainest form, and closes its DNS.
func finish(p vercelapi.Policy) vercelapi.Policy {
	p.Subnets.Allow = slices.Compact(slices.Sorted(slices.Values(p.Subnets.Allow)))
	switch rules, open := p.Domains[policy.Anywhere]; {
	case len(p.Domains)+len(p.Subnets.Allow) == 0:
		return vercelapi.Policy{}
	case open && len(p.Domains) == 1 && len(rules)+len(p.Subnets.Deny) == 0:
		return vercelapi.Policy{AllowAll: true}
	case len(p.Domains) == 0:
		p.Domains[nowhere] = []vercelapi.Rule{forbid(vercelapi.Match{})}
	}
	return p
}

// subtract takes denied names out of an allow list, and returns the denied ranges.
func subtract(allow, deny []contract.NetworkRule) (left []contract.NetworkRule, ranges []string, err error) {
	for _, d := range deny {
		switch _, isRange := d.Prefix(); {
		case placement.Carves(d, allow):
			return nil, nil, refuse("deny "+d.String(), []events.RuleKind{events.RuleCarveOut})
		case !isRange:
			allow = slices.DeleteFunc(allow, d.CoversHost)
		case len(d.Ports)+len(d.Methods)+len(d.Paths) == 0:
			ranges = append(ranges, d.Host)
		}
	}
	return allow, ranges, nil
}

func refuse(what string, kinds []events.RuleKind) error {
	if len(kinds) == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s", what, Lacks[kinds[0]])
}
