package placement

import (
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/lazy"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// rulesOf lists the kinds of network rule that a job has.
func rulesOf(s *events.Submission) []events.RuleKind {
	network, kinds := s.Job.Contract.Execution.Network, slices.Clone(s.GrantRules)
	allow := slices.Clone(network.Allow)
	for _, step := range s.Job.Commands() {
		if step.Network != nil {
			allow = append(allow, step.Network.Allow...)
		}
	}
	for _, r := range allow {
		kinds = append(kinds, KindsOfAllow(r)...)
	}
	if network.Initial == contract.AllowAll {
		allow = append(allow, contract.NetworkRule{Host: "*"})
	}
	if slices.ContainsFunc(network.Deny, func(r contract.NetworkRule) bool { return Carves(r, allow) }) {
		kinds = append(kinds, events.RuleCarveOut)
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// KindsOfAllow lists what a rule in an allow list asks of a firewall, beyond the plain.
func KindsOfAllow(r contract.NetworkRule) []events.RuleKind {
	_, isRange := r.Prefix()
	return those(map[events.RuleKind]bool{
		events.RulePorts:         len(r.Ports) > 0 && (isRange || !secureWeb(r.Ports)),
		events.RuleRangeRequests: isRange && len(r.Methods)+len(r.Paths) > 0,
		events.RulePatterns:      slices.ContainsFunc(r.Paths, intricate),
	})
}

// KindsOfGrant does the same for a credential. Its host is written as a rule is.
func KindsOfGrant(host string, paths []string, rated bool) []events.RuleKind {
	r, err := contract.ParseNetworkRule(host)
	_, isRange := r.Prefix()
	return those(map[events.RuleKind]bool{
		events.RuleCredentialHost: err != nil || isRange || !secureWeb(r.AllowedPorts()),
		events.RuleCredentialRate: rated,
		events.RulePatterns:       slices.ContainsFunc(paths, intricate),
	})
}

func secureWeb(ports []uint16) bool {
	return slices.Contains(ports, 443) && !slices.ContainsFunc(ports, func(port uint16) bool { return port != 80 && port != 443 })
}

// plainGlob has stars and the characters that no client escapes.
var plainGlob = lazy.Regexp(`^(/[\w.~@$+:=,*-]*)+$`)

func intricate(glob string) bool {
	dots := func(segment string) bool { return strings.Contains(segment, ".") && strings.Trim(segment, ".*") == "" }
	return !plainGlob().MatchString(glob) || strings.Contains(glob, "//") || slices.ContainsFunc(strings.Split(glob, "/"), dots)
}

// Carves reports whether a deny rule takes only a part out of something allowed: some of a wildcard's names, or
// some ports or requests. A whole range can always be denied.
func Carves(deny contract.NetworkRule, allow []contract.NetworkRule) bool {
	_, isRange := deny.Prefix()
	whole := len(deny.Ports)+len(deny.Methods)+len(deny.Paths) == 0
	return slices.ContainsFunc(allow, func(r contract.NetworkRule) bool {
		switch _, allowsRange := r.Prefix(); {
		case isRange: // a name may resolve into it
			return !whole && (!allowsRange || r.CoversHost(deny) || deny.CoversHost(r))
		case deny.CoversHost(r):
			return !whole
		default:
			return r.CoversHost(deny)
		}
	})
}
