// Package names is the DNS that a guest sees. It answers from a table of made-up addresses, and asks nobody.
package names

import (
	"net/netip"
	"sync"
)

// Range returns the addresses that names are given. They count as public, so that a client's own
// guard against private addresses lets them by, and lie in a block that holds no public service.
// No packet is ever sent to one.
func Range() netip.Prefix { return netip.PrefixFrom(netip.AddrFrom4([4]byte{28, 64, 0, 0}), 16) }

const (
	// mostAllowed and mostDenied are apart, so that a flood of denied names leaves room for the others.
	mostAllowed = 16 << 10
	mostDenied  = 4 << 10
	// perBlock leaves out the last bytes 0 and 255, which some clients refuse.
	perBlock = 254
)

// Table gives each name one address for good. Its zero value is ready, and safe for concurrent use.
type Table struct {
	mu              sync.Mutex
	addrs           map[string]netip.Addr
	names           map[netip.Addr]string
	allowed, denied int
}

// Assign returns the name's address, and false if there is no room for it.
func (t *Table) Assign(name string, allowed bool) (netip.Addr, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if addr, ok := t.addrs[name]; ok {
		return addr, true
	}
	switch {
	case allowed && t.allowed < mostAllowed:
		t.allowed++
	case !allowed && t.denied < mostDenied:
		t.denied++
	default:
		return netip.Addr{}, false
	}
	if t.addrs == nil {
		t.addrs, t.names = map[string]netip.Addr{}, map[netip.Addr]string{}
	}
	b, n := Range().Addr().As4(), len(t.addrs)
	b[2], b[3] = byte(n/perBlock), byte(n%perBlock+1)
	addr := netip.AddrFrom4(b)
	t.addrs[name], t.names[addr] = addr, name
	return addr, true
}

// Name returns the name that has the address.
func (t *Table) Name(addr netip.Addr) (string, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	name, ok := t.names[addr]
	return name, ok
}
