package gateway

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

// route is where a link's host was found. It is settled once, so a name server that changes its
// answer cannot move a link.
type route struct {
	// addrs all passed the policy. There are none if only the company proxy can resolve the name.
	addrs []netip.Addr
	vouch policy.Vouch
	// proxied sends the link through the company proxy, and byName has the proxy resolve the host.
	proxied, byName bool
}

// verdict is a reason, and the address that it is about, if there is one.
type verdict struct {
	reason  events.NetworkReason
	address string
}

// judge decides by name alone on a nil route.
func (r *route) judge(p *policy.Policy, a policy.Ask) events.NetworkReason {
	if r == nil || len(r.addrs) == 0 {
		return p.Judge(a)
	}
	var reason events.NetworkReason
	a.Vouch = r.vouch
	for _, a.Addr = range r.addrs {
		if reason = p.Judge(a); !reason.Allows() {
			break
		}
	}
	return reason
}

func (r *route) allowed() verdict {
	v := verdict{reason: events.NetRule}
	if len(r.addrs) > 0 {
		v.address = r.addrs[0].String()
	}
	return v
}

// knownAddress returns the host's address if no name server is needed for it.
func (l *link) knownAddress() (netip.AddrPort, bool) {
	addr, err := netip.ParseAddr(l.host)
	if err != nil {
		addr = l.gateway.hosts[l.host]
	}
	return netip.AddrPortFrom(addr, l.port), addr.IsValid()
}

// resolve settles the route of a link whose host is allowed.
func (l *link) resolve() verdict {
	l.resolving.Lock()
	defer l.resolving.Unlock()
	if r := l.route.Load(); r != nil {
		return r.allowed()
	}
	g, r := l.gateway, &route{}
	var found []netip.Addr
	switch known, ok := l.knownAddress(); {
	case ok:
		found, r.vouch = []netip.Addr{known.Addr()}, policy.Fixed // The policy ignores this for a literal.
	case !l.step.mayResolve(l.host):
		return verdict{reason: events.NetTooManyNames}
	default:
		found, r.byName = l.lookUp(), true
		if g.private.Has(l.host, netip.Addr{}, l.port) {
			r.vouch = policy.MayBePrivate
		}
	}

	refusal := l.keepAllowed(r, found)
	r.proxied = g.proxy.serves(l.host, r.addrs, l.port)
	// Behind a proxy, a machine may have no name server for the Internet. The proxy is then the judge
	// of the address, unless one of the gateway's own checks depends on it.
	leftToProxy := r.proxied && len(found) == 0 && !l.step.policy.Load().NeedsAddress(l.port) &&
		(policy.WebPort(l.port) || !g.ownPort(l.port))
	if len(r.addrs) == 0 && !leftToProxy {
		return refusal
	}
	l.route.Store(r)
	return r.allowed()
}

// keepAllowed gives the route the addresses that may be dialled, and says what was wrong with the rest.
func (l *link) keepAllowed(r *route, found []netip.Addr) verdict {
	refusal := verdict{reason: events.NetUnresolved}
	a := l.ask(policy.Connect)
	a.Vouch = r.vouch
	for _, a.Addr = range found {
		reason := l.step.policy.Load().Judge(a)
		if l.gateway.isOwn(netip.AddrPortFrom(a.Addr, l.port)) {
			reason = events.NetOwnPort
		}
		if reason.Allows() {
			r.addrs = append(r.addrs, a.Addr)
		} else {
			refusal = verdict{reason: reason, address: a.Addr.String()}
		}
	}
	return refusal
}

// lookUp asks the name server. It returns a few addresses of each family, IPv4 first.
func (l *link) lookUp() []netip.Addr {
	const mostOfEach = 4
	if !l.live() {
		return nil
	}
	name := l.host
	if strings.Contains(name, ".") {
		name += "." // Otherwise the machine's search domains could turn it into another name.
	}
	ctx, cancel := context.WithTimeout(l.ctx, patience)
	defer cancel()
	found, _ := l.gateway.resolver.LookupNetIP(ctx, "ip", name) // Every failure means the same to the guest.
	var v4, v6 []netip.Addr
	for _, addr := range found {
		if addr = addr.Unmap(); addr.Is4() {
			v4 = append(v4, addr)
		} else {
			v6 = append(v6, addr)
		}
	}
	return slices.Concat(v4[:min(len(v4), mostOfEach)], v6[:min(len(v6), mostOfEach)])
}
