package contract

import (
	"fmt"
	"strings"
)

// The widest ranges that may be allowed without broad_cidr_access.
const widestIPv4, widestIPv6 = 24, 64

// Check puts a network that stands outside a contract in canonical form. Its problems name fields
// within the network, such as allow[0].
func (n *Network) Check() Problems {
	c := newChecker(nil)
	c.network(n)
	for i, p := range c.problems {
		c.problems[i].Field = strings.TrimPrefix(p.Field, networkField+".")
	}
	return c.problems
}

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
	c.count(at+"allow", len(ExpandAllow(n.Allow...)), maxEntries)
	c.count(at+"deny", len(ExpandDeny(n.Deny...)), maxEntries)
}

func (c *checker) hostSet(field, name string, r NetworkRule) {
	if _, err := findSet(name); err != nil {
		c.reportError(field, err)
	}
	if r.Ports != nil || r.Methods != nil || r.Paths != nil || r.TLS != "" {
		c.report(field, "a host set has its own ports, methods and paths", "write "+r.Host+" alone, or name one host")
	}
}

func (c *checker) rule(field string, r *NetworkRule) {
	if name, named := setName(r.Host); named {
		c.hostSet(field, name, *r)
		return
	}
	notEmpty(c, field+".ports", r.Ports, "the default ports")
	notEmpty(c, field+".methods", r.Methods, "any method")
	notEmpty(c, field+".paths", r.Paths, "any path")
	c.count(field+".ports", len(r.Ports), maxPorts)
	c.count(field+".methods", len(r.Methods), maxPorts)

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
