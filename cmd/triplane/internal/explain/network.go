package explain

import (
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/contract"
)

func (s subject) network() Answer {
	network := s.Contract.Execution.Network
	a := Answer{Question: "What can it reach?", Answer: "Nothing."}
	if len(network.Allow) > 0 {
		a.Answer = "Only " + rules(network.Allow, contract.ExpandAllow) + "."
	}
	if network.Initial == contract.AllowAll {
		a.Answer = "Any public address."
		a.warn(true, "the job can send what it reads anywhere: list its hosts under allow instead")
	}
	if len(network.Deny) > 0 {
		a.Answer += " Never " + rules(network.Deny, contract.ExpandDeny) + "."
	}
	a.warn(network.BroadCIDRAccess, "broad address ranges are allowed")
	for _, rule := range network.Allow {
		a.warn(strings.HasPrefix(rule.Host, "*."), "%s covers hosts that others may control", rule.Host)
		a.warn(rule.TLS == contract.Passthrough, "requests to %s are neither judged nor recorded", rule.Host)
	}
	return a
}

// rules lists entries as they were written. After a host set come the rules that it stands for.
func rules(entries []contract.NetworkRule, expand func(...contract.NetworkRule) []contract.NetworkRule) string {
	var words []string
	for _, entry := range entries {
		var each []string
		expanded := expand(entry)
		for _, rule := range expanded {
			each = append(each, Rule(rule))
		}
		if expanded[0].Host != entry.Host {
			each = []string{entry.Host + " [" + strings.Join(each, ", ") + "]"}
		}
		words = append(words, each...)
	}
	return list(words)
}

// Rule gives a network rule in a few words, such as pypi.org:443 (GET HEAD).
func Rule(r contract.NetworkRule) string {
	host, bounds := contract.NetworkRule{Host: r.Host, Ports: r.Ports}, slices.Concat(r.Methods, r.Paths)
	if len(r.Ports) > 1 {
		host.Ports, bounds = nil, append(bounds, "on the ports "+list(r.Ports))
	}
	if r.TLS != "" {
		bounds = append(bounds, r.TLS)
	}
	if len(bounds) == 0 {
		return host.String()
	}
	return host.String() + " (" + strings.Join(bounds, " ") + ")"
}
