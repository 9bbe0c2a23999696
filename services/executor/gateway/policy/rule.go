package policy

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

type rule struct {
	contract.NetworkRule
	// prefix is invalid in a rule that names a host.
	prefix netip.Prefix
}

type rules []rule

func newRule(r contract.NetworkRule) rule {
	prefix, _ := r.Prefix()
	return rule{NetworkRule: r, prefix: prefix}
}

func compile(list []contract.NetworkRule) rules {
	compiled := make(rules, len(list))
	for i, r := range list {
		compiled[i] = newRule(r)
	}
	return compiled
}

// allow gives the reason of the rule that came nearest to allowing.
func (list rules) allow(a Ask) events.NetworkReason {
	nearest := events.NetNotAllowed
	// A range allows addresses that the guest wrote, and never a name: it would have to be resolved first.
	literal, _ := netip.ParseAddr(a.Host)
	for _, r := range list {
		if !r.covers(a.Host, literal) || !r.opens(a) {
			continue
		}
		switch reason := r.admits(a); {
		case reason.Allows():
			return reason
		case nearest == events.NetNotAllowed, nearest == events.NetMethod:
			nearest = reason
		}
	}
	return nearest
}

// bound returns the reason so far, unless it allows something that the list does not.
func (list rules) bound(a Ask, soFar events.NetworkReason) events.NetworkReason {
	if !soFar.Allows() {
		return soFar
	}
	if a.Use == Passthrough {
		a.Use = Opaque // A step that names the host need not say passthrough again.
	}
	switch reason := list.allow(a); {
	case reason.Allows():
		return soFar
	case reason == events.NetNotAllowed:
		return events.NetNotInStep
	default:
		return reason
	}
}

func (r rule) covers(host string, addr netip.Addr) bool {
	if r.prefix.IsValid() {
		return r.prefix.Contains(addr)
	}
	suffix, wildcard := strings.CutPrefix(r.Host, "*")
	return r.Host == host || wildcard && strings.HasSuffix(host, suffix)
}

// opens reports whether an allow rule has the port.
func (r rule) opens(a Ask) bool {
	return a.Use == Lookup || slices.Contains(r.Ports, a.Port) || len(r.Ports) == 0 && WebPort(a.Port)
}

// closes reports whether a deny rule has the port.
func (r rule) closes(port uint16) bool { return len(r.Ports) == 0 || slices.Contains(r.Ports, port) }

func (r rule) inspects() bool { return len(r.Methods) > 0 || len(r.Paths) > 0 }

// admits judges the use, given an allow rule that has the host and port.
func (r rule) admits(a Ask) events.NetworkReason {
	switch a.Use {
	case Lookup, Connect:
	case HTTP:
		return a.Request.Within(r.Methods, r.Paths)
	default:
		if r.inspects() || a.Use == Passthrough && r.TLS != contract.Passthrough {
			return events.NetNotHTTP
		}
	}
	return events.NetRule
}

func (r rule) denies(a Ask) (events.NetworkReason, bool) {
	covered := r.covers(a.Host, a.Addr.WithZone("")) || r.prefix.Contains(Unwrap(a.Addr))
	switch {
	case !covered || !r.closes(a.Port):
		return "", false
	case !r.inspects():
		return events.NetDenyRule, true
	case a.Use == Lookup || a.Use == Connect:
		return "", false
	case a.Use == HTTP:
		return a.Request.touches(r.Methods, r.Paths)
	}
	return events.NetNotHTTP, true
}

// Hosts is an operator's list of names, wildcards, addresses and ranges.
type Hosts struct{ list rules }

// ParseHosts reads entries as contract.ParseNetworkRule does. One with no port has every port.
func ParseHosts(entries []string) (Hosts, error) {
	var hosts Hosts
	for _, entry := range entries {
		r, err := contract.ParseNetworkRule(entry)
		if err != nil {
			return Hosts{}, err
		}
		hosts.list = append(hosts.list, newRule(r))
	}
	return hosts, nil
}

// Has reports whether an entry covers the host or its address, which may be invalid.
func (h Hosts) Has(host string, addr netip.Addr, port uint16) bool {
	return slices.ContainsFunc(h.list, func(r rule) bool { return r.covers(host, addr) && r.closes(port) })
}
