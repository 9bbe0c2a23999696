package policy

import (
	"net/netip"
	"slices"
	"sync"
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

type class uint8

const (
	// unusable addresses name no one server, so nobody can vouch for them.
	unusable class = iota
	reserved
	private
	public
)

type block struct {
	prefix netip.Prefix
	class  class
}

// blocks is in order: the first that holds an address decides.
var blocks = sync.OnceValue(func() []block {
	var all []block
	add := func(c class, prefixes ...string) {
		for _, prefix := range prefixes {
			all = append(all, block{netip.MustParsePrefix(prefix), c})
		}
	}
	// Clouds hand out credentials at these, and some lie in ranges that are otherwise private or public.
	add(reserved, "169.254.169.254/32", "169.254.170.2/32", "169.254.170.23/32", "100.100.100.200/32",
		"168.63.129.16/32", "192.0.0.192/32", "fd00:ec2::254/128", "fd00:ec2::23/128", "fd20:ce::254/128")
	add(unusable, "0.0.0.0/8", "224.0.0.0/4", "255.255.255.255/32", "::/128", "ff00::/8")
	add(private, "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "::1/128", "fc00::/7")
	add(reserved, "169.254.0.0/16", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "198.18.0.0/15",
		"198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4")
	// Teredo lies in the first, and 6to4 is the third. Both wrap an IPv4 address.
	add(reserved, "2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20", "fe80::/10")
	add(public, "0.0.0.0/0", "2000::/3")
	return all
})

func classify(addr netip.Addr) (netip.Prefix, class) {
	for _, b := range blocks() {
		if b.prefix.Contains(addr) {
			return b.prefix, b.class
		}
	}
	return netip.PrefixFrom(addr, addr.BitLen()), reserved
}

// WorthListing reports whether a host is an address to suggest for network.allow: one that an entry of its
// own would open, and that is no cloud's metadata service.
func WorthListing(host string) bool {
	addr, err := netip.ParseAddr(host)
	if err != nil {
		return false
	}
	block, class := classify(addr)
	return class > reserved || class == reserved && !block.IsSingleIP()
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
