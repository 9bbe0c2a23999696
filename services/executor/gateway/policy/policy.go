// Package policy decides what a sandbox may reach. It does no I/O and reads no clock.
package policy

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/triplane-run/triplane/internal/address"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Use is what a guest wants of a host.
type Use uint8

// The uses. The zero value asks for the most.
const (
	// Opaque is bytes that the gateway cannot read.
	Opaque Use = iota
	// Passthrough is TLS that the gateway leaves unopened.
	Passthrough
	// HTTP is one request.
	HTTP
	// Connect asks whether anything at all could pass to the host and port.
	Connect
	// Lookup asks the same of the host, on any port.
	Lookup
)

// Ask is one thing to decide.
type Ask struct {
	Use Use
	// Host is a name or an address, as contract.CanonicalHost writes it.
	Host string
	Port uint16
	// Request is set for HTTP.
	Request Request
	// Addr is what the name resolved to, once it has been, and Vouch is the operator's word on that.
	Addr  netip.Addr
	Vouch Vouch
}

// Policy is the rules in force for one step. It is never changed, and its zero value denies everything.
type Policy struct {
	allowAll             bool
	allow, deny, granted rules
	// step, unless nil, bounds the contract. Each of changes, in order, bounds what was granted too, or gives some back.
	step    *rules
	changes []change
	// ceiling, unless nil, bounds the operator's vouching.
	ceiling *rules
}

type change struct {
	rules
	widens bool
}

// New combines a contract's network with a step's, which may be nil, and with the entries that a
// reviewer granted. Those are allowed whatever the two allow lists say, but deny still wins.
func New(network contract.Network, step *contract.StepNetwork, granted []string) (Policy, error) {
	p := Policy{allowAll: network.Initial == contract.AllowAll, allow: compile(network.Allow), deny: compile(network.Deny)}
	if step != nil {
		p.step = new(compile(step.Allow))
	}
	var err error
	if p.granted, err = parse(granted); err != nil {
		return Policy{}, err
	}
	return p, nil
}

func parse(entries []string) (list rules, err error) {
	for _, entry := range entries {
		r, err := contract.ParseNetworkRule(entry)
		if err != nil {
			return nil, fmt.Errorf("granted network entry: %w", err)
		}
		list = append(list, newRule(r))
	}
	return list, nil
}

// Under returns the policy of a job that has a ceiling. The operator's word on a name's addresses is the same for
// every tenant, so it then counts only for what the ceiling lists.
func (p Policy) Under(listed []contract.NetworkRule) Policy {
	p.ceiling = new(compile(listed))
	return p
}

// Narrow returns the policy that allows only what both p and the list do.
func (p Policy) Narrow(to contract.StepNetwork) Policy {
	p.changes = append(slices.Clip(p.changes), change{rules: compile(to.Allow)})
	return p
}

// Widen returns the policy in which the step's list and earlier narrowings no longer bound these entries. They
// still get no more than the contract allows, or a reviewer granted.
func (p Policy) Widen(entries []string) (Policy, error) {
	list, err := parse(entries)
	p.changes = append(slices.Clip(p.changes), change{rules: list, widens: true})
	return p, err
}

// Judge decides. A name must pass twice: before it is resolved, and then with each address.
func (p Policy) Judge(a Ask) events.NetworkReason {
	if literal, err := netip.ParseAddr(a.Host); err == nil {
		a.Addr, a.Vouch = literal, Unvouched
	}
	for _, r := range p.deny {
		if reason, denies := r.denies(a); denies {
			return reason
		}
	}
	if a.Addr.IsValid() && !p.reaches(a) {
		return events.NetPrivateAddress
	}
	// On the web's two ports, bytes that cannot be read would be a way to name any host.
	reason := p.listed(a)
	if reason.Allows() && a.Use == Opaque && WebPort(a.Port) {
		return events.NetNotHTTP
	}
	return reason
}

func (p Policy) listed(a Ask) events.NetworkReason {
	reason := p.allow.allow(a)
	if !reason.Allows() && p.allowAll && a.Use != Passthrough {
		reason = events.NetAllowAll
	}
	most := reason
	if p.step != nil {
		reason = p.step.bound(a, reason)
	}
	if !reason.Allows() && p.granted.allow(a).Allows() {
		reason, most = events.NetGranted, events.NetGranted
	}
	for _, c := range p.changes {
		switch {
		case !c.widens:
			reason = c.bound(a, reason)
		case !reason.Allows() && c.bound(a, most).Allows():
			reason = events.NetGranted
		}
	}
	return reason
}

// reaches reports whether the address is public, or somebody vouches for it. A range vouches only
// if it lies within the address's block, so that 0.0.0.0/0 does not open the loopback, nor
// 169.254.0.0/16 the metadata service.
func (p Policy) reaches(a Ask) bool {
	addr := Unwrap(a.Addr)
	block, class := address.Classify(addr)
	if p.ceiling != nil && !p.ceiling.allow(a).Allows() {
		a.Vouch = Unvouched
	}
	switch {
	case class == address.Unusable:
		return false
	case class == address.Public, a.Vouch == Fixed, a.Vouch == MayBePrivate && class == address.Private:
		return true
	}
	if a.Use == Passthrough {
		a.Use = Opaque // The name's rule says whether TLS is opened.
	}
	vouches := func(r rule) bool {
		return r.prefix.Contains(addr) && r.prefix.Bits() >= block.Bits() && r.opens(a) && r.admits(a).Allows()
	}
	return slices.ContainsFunc(p.allow, vouches) || slices.ContainsFunc(p.granted, vouches)
}

// OnlyByWildcard reports whether an allowed name is one that the guest could have made up, under a
// policy that does not let it reach just any host.
func (p Policy) OnlyByWildcard(name string) bool {
	lists := []rules{p.allow, p.granted}
	for _, c := range p.changes {
		lists = append(lists, c.rules)
	}
	if p.step != nil {
		lists = append(lists, *p.step)
	} else if p.allowAll && p.changes == nil {
		return false
	}
	return !slices.ContainsFunc(slices.Concat(lists...), func(r rule) bool { return r.Host == name })
}

// NeedsAddress reports whether a deny rule for the port names addresses, so that a name cannot be
// judged without its address.
func (p Policy) NeedsAddress(port uint16) bool {
	return slices.ContainsFunc(p.deny, func(r rule) bool { return r.prefix.IsValid() && r.closes(port) })
}

// Entry returns the entry of network.allow that opens a host and port. Port 0 stands for the default ones.
func Entry(host string, port uint16) string {
	r := contract.NetworkRule{Host: host}
	if port != 0 && !WebPort(port) {
		r.Ports = []uint16{port}
	}
	return r.String()
}

// WebPort reports whether a port is one of the two that a rule opens by default.
func WebPort(port uint16) bool { return port == 80 || port == 443 }
