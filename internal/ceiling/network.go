package ceiling

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/triplane-run/triplane/internal/address"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// terms writes the network as a contract would. The two share their rules.
func (n Network) terms() contract.Network {
	terms := contract.Network{Initial: contract.DenyAll, Allow: n.Allow, Deny: n.Deny, BroadCIDRAccess: true}
	if on(n.AllowAll) {
		terms.Initial = contract.AllowAll
	}
	return terms
}

func (j *judgement) network() {
	const field = executionField + "network."
	own, most := j.terms.Execution.Network, j.Network.terms()
	if own.Initial == contract.AllowAll && most.Initial != contract.AllowAll {
		j.refuse(field+"initial", string(contract.AllowAll), "network.allow_all", "only hosts that are listed", "list the hosts under allow")
	}
	allowed, narrow := only(most.Allow), "narrow it to the host, ports, methods and paths of one of those"
	if most.Initial == contract.AllowAll {
		allowed = "public addresses without passthrough, and otherwise " + allowed
	} else if len(most.Allow) == 0 {
		narrow = "remove it"
	}
	undenied := contract.Network{Initial: most.Initial, Allow: most.Allow}
	public := contract.Network{Initial: most.Initial, Deny: j.Private}
	within := func(at, asked string, rule contract.NetworkRule) bool {
		switch {
		case !contains(undenied, rule):
			j.refuse(at, asked, "network.allow", allowed, narrow)
		case !contains(public, rule) && !contains(contract.Network{Allow: most.Allow}, rule):
			j.refuse(at, "the private host "+asked, "network.allow", only(most.Allow), "remove it")
		case !contains(most, rule):
			j.refuse(at, asked, "network.deny", "no job to reach it", "remove it")
		default:
			return true
		}
		return false
	}
	for i, entry := range own.Allow {
		for _, rule := range contract.ExpandAllow(entry) {
			asked := rule.String()
			if rule.Host != entry.Host {
				asked += " of " + entry.Host
			}
			if !within(strictyaml.Index(field+"allow", i), asked, rule) {
				break
			}
		}
	}
}

// Grantable returns the entry of network.allow that a reviewer may grant a job after a denial, or nothing.
// Under a ceiling that has only one of the web's two ports, that is narrower than what the gateway suggested.
func Grantable(c *events.Ceiling, b events.Blocked) string {
	if c == nil {
		return b.Allow
	}
	rule, err := contract.ParseNetworkRule(b.Allow)
	if err != nil {
		return ""
	}
	if contains(c.Network, rule) {
		return b.Allow
	}
	for _, port := range slices.Backward(rule.AllowedPorts()) {
		if rule.Ports = []uint16{port}; (b.Port == 0 || b.Port == port) && contains(c.Network, rule) {
			return rule.String()
		}
	}
	return ""
}

// contains reports whether the outer network allows all that a rule does. It errs towards no: on each port, one
// of its rules must have the whole of this one. Its deny rules go on applying, so only one that leaves nothing of
// a port counts here.
func contains(outer contract.Network, r contract.NetworkRule) bool {
	for _, port := range r.AllowedPorts() {
		allows := func(own contract.NetworkRule) bool {
			return own.CoversHost(r) && vouches(own, r) && slices.Contains(own.AllowedPorts(), port) && coversUse(own, r)
		}
		denies := func(own contract.NetworkRule) bool {
			return own.CoversHost(r) && (own.Ports == nil || slices.Contains(own.Ports, port)) && own.Methods == nil && own.Paths == nil
		}
		public := outer.Initial == contract.AllowAll && r.TLS == "" && vouches(contract.NetworkRule{}, r)
		if !public && !slices.ContainsFunc(outer.Allow, allows) || slices.ContainsFunc(outer.Deny, denies) {
			return false
		}
	}
	return true
}

// vouches follows the gateway, where a range opens addresses that are not public only if it lies within their
// block. So 0.0.0.0/0 holds 127.0.0.1, and yet gives less.
func vouches(outer, inner contract.NetworkRule) bool {
	addresses, isRange := inner.Prefix()
	if !isRange {
		return true
	}
	block, class := address.ClassifyRange(addresses)
	own, isRange := outer.Prefix()
	return class == address.Public || isRange && own.Bits() >= block.Bits()
}

func coversUse(outer, inner contract.NetworkRule) bool {
	return (inner.TLS == "" || inner.TLS == outer.TLS) &&
		coversAll(outer.Methods, inner.Methods, func(a, b string) bool { return a == b }) &&
		coversAll(outer.Paths, inner.Paths, coversGlob)
}

// coversAll compares two lists, of which an empty one stands for everything.
func coversAll(outer, inner []string, covers func(outer, inner string) bool) bool {
	beyond := func(entry string) bool {
		return !slices.ContainsFunc(outer, func(own string) bool { return covers(own, entry) })
	}
	return len(outer) == 0 || len(inner) > 0 && !slices.ContainsFunc(inner, beyond)
}

// coversGlob reports whether the outer glob matches every path that the inner one does, as far as that shows
// folder by folder.
func coversGlob(outer, inner string) bool {
	// Each of these may match a slash, or hold one, and the folders of the two no longer line up.
	crosses := func(folder string) bool { return strings.Contains(folder, "**") || strings.ContainsAny(folder, `[{\`) }
	for outer != inner {
		if !IsGlob(inner) {
			return doublestar.MatchUnvalidated(outer, inner)
		}
		own, ownRest, ownMore := strings.Cut(outer, "/")
		other, otherRest, otherMore := strings.Cut(inner, "/")
		switch {
		case outer == "**":
			return true
		case crosses(own) || crosses(other), own != other && (own != "*" || other == ""):
			return false
		case !ownMore || !otherMore:
			return ownMore == otherMore
		}
		outer, inner = ownRest, otherRest
	}
	return true
}
