package contract

import (
	"fmt"
	"slices"

	"github.com/triplane-run/triplane/internal/strictyaml"
)

// narrowing checks that each rule of each step asks for something that the contract gives.
func (c *checker) narrowing(j Job) {
	if !c.sound(networkField) {
		return
	}
	network := j.Contract.Execution.Network
	network.Allow, network.Deny = ExpandAllow(network.Allow...), ExpandDeny(network.Deny...)
	admitted := map[string]bool{}
	for step := range allSteps(j) {
		field := step.field() + ".network"
		if step.Network == nil || !c.sound(field) {
			continue
		}
		for i, r := range step.Network.Allow {
			rule := r.String()
			if _, judged := admitted[rule]; !judged {
				// The contract goes on bounding a step, so a set that it has only a part of still means something.
				admitted[rule] = slices.ContainsFunc(ExpandAllow(r), network.Admits)
			}
			if len(admitted) > maxEntries {
				c.report(field, fmt.Sprintf("the steps have more than %d different rules", maxEntries), "use wildcards")
				return
			}
			if !admitted[rule] {
				c.report(strictyaml.Index(field, i), "the contract does not allow "+rule+", and a step can only narrow it",
					"remove it, or allow it under "+networkField)
			}
		}
	}
}

// Admits reports whether the contract has all the hosts of a step's rule, and each port and method
// that the rule names. What the rule leaves open, such as its paths, the contract goes on bounding.
func (n Network) Admits(r NetworkRule) bool {
	allow, deny := covering(n.Allow, r), covering(n.Deny, r)
	if n.Initial == AllowAll {
		allow = append(allow, NetworkRule{Ports: r.Ports})
	}
	allow = slices.DeleteFunc(allow, func(own NetworkRule) bool { return r.TLS != "" && own.TLS != r.TLS })

	open := 0
	for _, port := range r.AllowedPorts() {
		allows := func(own NetworkRule) bool { return slices.Contains(own.AllowedPorts(), port) }
		denies := func(own NetworkRule) bool {
			return !own.inspects() && (own.Ports == nil || slices.Contains(own.Ports, port))
		}
		if slices.ContainsFunc(allow, allows) && !slices.ContainsFunc(deny, denies) {
			open++
		}
	}
	refused := func(method string) bool {
		allows := func(own NetworkRule) bool { return own.Methods == nil || slices.Contains(own.Methods, method) }
		return !slices.ContainsFunc(allow, allows)
	}
	return open > 0 && open >= len(r.Ports) && !slices.ContainsFunc(r.Methods, refused)
}

// covering returns the rules that have every host of r.
func covering(rules []NetworkRule, r NetworkRule) []NetworkRule {
	var found []NetworkRule
	for _, own := range rules {
		if own.CoversHost(r) {
			found = append(found, own)
		}
	}
	return found
}
