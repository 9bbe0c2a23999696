package contract

import (
	"fmt"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/strictyaml"
)

// The widest ranges that may be allowed without broad_cidr_access.
const widestIPv4, widestIPv6 = 24, 64

func (c *checker) network(n *Network) {
	const at = networkField + "."
	n.Initial = n.Initial.canonical()
	oneOf(c, at+"initial", n.Initial, DenyAll, AllowAll)
	oneOf(c, at+"credential_mode", n.CredentialMode, HostBrokered, NoCredentials)
	eachInPlace(c, at+"allow", &n.Allow, func(field string, r *NetworkRule) {
		c.rule(field, r)
		prefix, isRange := r.Prefix()
		widest := widestIPv6
		if prefix.Addr().Is4() {
			widest = widestIPv4
		}
		if isRange && prefix.Bits() < widest && !n.BroadCIDRAccess {
			c.report(field, fmt.Sprintf("%s is wider than /%d", prefix, widest), "narrow it, or set broad_cidr_access: true")
		}
	})
	eachInPlace(c, at+"deny", &n.Deny, func(field string, r *NetworkRule) {
		if r.TLS != "" {
			c.report(field+".tls", "has no effect in a deny rule", "remove it")
		}
		c.rule(field, r)
	})
}

func (c *checker) rule(field string, r *NetworkRule) {
	notEmpty(c, field+".ports", r.Ports, "the default ports")
	notEmpty(c, field+".methods", r.Methods, "any method")
	notEmpty(c, field+".paths", r.Paths, "any path")

	switch short, err := ParseNetworkRule(r.Host); {
	case err != nil:
		c.reportError(field+".host", err)
	case short.Ports != nil && r.Ports != nil:
		c.report(field+".host", "has a port, and ports is given too", "put every port under ports")
	default:
		r.Host, r.Ports = short.Host, append(r.Ports, short.Ports...)
	}
	each(c, field+".ports", &r.Ports, func(field string, port uint16) {
		if port == 0 {
			c.report(field, "0 is not a port", "write one from 1 to 65535")
		}
	})
	eachInPlace(c, field+".methods", &r.Methods, func(field string, method *string) {
		if !madeOf(*method, letters+"-") || len(*method) > maxName {
			c.report(field, quote(*method)+" is not an HTTP method", "write it like GET, or remove methods to match any")
		}
		*method = strings.ToUpper(*method)
	})
	each(c, field+".paths", &r.Paths, func(field, pattern string) {
		c.glob(field, pattern)
		if !strings.HasPrefix(pattern, "/") {
			c.report(field, quote(pattern)+" does not start with /", "write it like /v1/**")
		}
	})
	oneOf(c, field+".tls", r.TLS, Passthrough)
	if r.TLS == Passthrough && r.inspects() {
		c.report(field+".tls", "methods and paths cannot be seen in a connection that is left unopened", "remove tls, or methods and paths")
	}
}

// narrowing checks that each of a step's rules asks for something that the contract gives.
func (c *checker) narrowing(field string, step *StepNetwork, n Network) {
	if step == nil || !c.sound(networkField) || !c.sound(field) {
		return
	}
	for i, r := range step.Allow {
		if !n.admits(r) {
			c.report(strictyaml.Index(field, i), "the contract does not allow "+r.String()+", and a step can only narrow it",
				"remove it, or allow it under "+networkField)
		}
	}
}

// admits reports whether the contract has all the hosts of a step's rule, and each port and method
// that the rule names. What the rule leaves open, such as its paths, the contract goes on bounding.
func (n Network) admits(r NetworkRule) bool {
	// Deciding on hosts first keeps the loops over ports and methods short.
	elsewhere := func(own NetworkRule) bool { return !own.coversHost(r) }
	n.Allow = slices.DeleteFunc(slices.Clone(n.Allow), elsewhere)
	n.Deny = slices.DeleteFunc(slices.Clone(n.Deny), elsewhere)

	var open []uint16
	for _, port := range r.allowedPorts() {
		if n.opens(port, "", r.TLS) {
			open = append(open, port)
		}
	}
	if len(open) == 0 || len(open) < len(r.Ports) {
		return false
	}
	return !slices.ContainsFunc(r.Methods, func(method string) bool {
		return !slices.ContainsFunc(open, func(port uint16) bool { return n.opens(port, method, r.TLS) })
	})
}

// opens reports whether some request passes the rules, whatever their hosts. An empty method is any.
func (n Network) opens(port uint16, method, tls string) bool {
	denies := func(r NetworkRule) bool {
		return r.Paths == nil && (r.Ports == nil || slices.Contains(r.Ports, port)) &&
			(r.Methods == nil || slices.Contains(r.Methods, method))
	}
	allows := func(r NetworkRule) bool {
		return slices.Contains(r.allowedPorts(), port) && (tls == "" || tls == r.TLS) &&
			(r.Methods == nil || method == "" || slices.Contains(r.Methods, method))
	}
	return !slices.ContainsFunc(n.Deny, denies) && (n.Initial == AllowAll && tls == "" || slices.ContainsFunc(n.Allow, allows))
}
