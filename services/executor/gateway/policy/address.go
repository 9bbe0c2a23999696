package policy

import (
	"net/netip"
	"slices"

	"github.com/triplane-run/triplane/internal/address"
)

// Vouch is what the operator says of a name's addresses.
type Vouch uint8

// The degrees of vouching.
const (
	Unvouched Vouch = iota
	// MayBePrivate opens private and loopback addresses, but not link-local, metadata or reserved ones.
	MayBePrivate
	// Fixed means that the operator gave the address itself.
	Fixed
)

// WorthListing reports whether a host is an address to suggest for network.allow: one that an entry of its
// own would open, and that is no cloud's metadata service.
func WorthListing(host string) bool {
	addr, err := netip.ParseAddr(host)
	if err != nil {
		return false
	}
	block, class := address.Classify(addr)
	return class > address.Reserved || class == address.Reserved && !block.IsSingleIP()
}

// Unwrap returns the IPv4 address that a mapped or NAT64 address leads to, and any other without its zone.
func Unwrap(addr netip.Addr) netip.Addr {
	nat64 := [12]byte{0, 0x64, 0xff, 0x9b}
	if b := addr.As16(); [12]byte(b[:12]) == nat64 {
		return netip.AddrFrom4([4]byte(b[12:]))
	}
	return addr.Unmap().WithZone("")
}

// Own reports whether dst could lead to one of the listeners, on a machine that has the local addresses.
func Own(dst netip.AddrPort, listeners []netip.AddrPort, local []netip.Addr) bool {
	addr := Unwrap(dst.Addr())
	same := func(other netip.Addr) bool { return Unwrap(other) == addr }
	here := addr.IsLoopback() || addr.IsUnspecified() || slices.ContainsFunc(local, same)
	return slices.ContainsFunc(listeners, func(l netip.AddrPort) bool {
		return l.Port() == dst.Port() && (here || same(l.Addr()))
	})
}
