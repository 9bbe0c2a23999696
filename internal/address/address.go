// Package address says which IP addresses are public. The gateway and the operator's policy must agree on that.
package address

import (
	"net/netip"
	"sync"
)

// Class is a kind of address.
type Class uint8

// The classes, from the least reachable.
const (
	// Unusable addresses name no one server, so nobody can vouch for them.
	Unusable Class = iota
	Reserved
	Private
	Public
)

type block struct {
	prefix netip.Prefix
	class  Class
}

// blocks is in order: the first that holds an address decides.
var blocks = sync.OnceValue(func() []block {
	var all []block
	add := func(c Class, prefixes ...string) {
		for _, prefix := range prefixes {
			all = append(all, block{netip.MustParsePrefix(prefix), c})
		}
	}
	// Clouds hand out credentials at these, and some lie in ranges that are otherwise private or public.
	add(Reserved, "169.254.169.254/32", "169.254.170.2/32", "169.254.170.23/32", "100.100.100.200/32",
		"168.63.129.16/32", "192.0.0.192/32", "fd00:ec2::254/128", "fd00:ec2::23/128", "fd20:ce::254/128")
	add(Unusable, "0.0.0.0/8", "224.0.0.0/4", "255.255.255.255/32", "::/128", "ff00::/8")
	add(Private, "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "::1/128", "fc00::/7")
	add(Reserved, "169.254.0.0/16", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "198.18.0.0/15",
		"198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4")
	// Teredo lies in the first, and 6to4 is the third. Both wrap an IPv4 address.
	add(Reserved, "2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20", "fe80::/10")
	add(Public, "0.0.0.0/0", "2000::/3")
	return all
})

// Classify returns an address's class, and the block that gives it that.
func Classify(addr netip.Addr) (netip.Prefix, Class) {
	return ClassifyRange(netip.PrefixFrom(addr, addr.BitLen()))
}

// ClassifyRange does so for the first block that holds all of a range. Smaller blocks may lie within the range.
func ClassifyRange(r netip.Prefix) (netip.Prefix, Class) {
	for _, b := range blocks() {
		if b.prefix.Bits() <= r.Bits() && b.prefix.Contains(r.Addr()) {
			return b.prefix, b.class
		}
	}
	return r, Reserved
}
