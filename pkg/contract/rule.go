package contract

import (
	"encoding/json"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// ParseNetworkRule reads a host, *.host, an address or a CIDR, each with or without :port. With a
// port, an IPv6 address or range goes in brackets.
func ParseNetworkRule(s string) (NetworkRule, error) {
	if err := notAHost(s); err != nil {
		return NetworkRule{}, err
	}
	if _, named := setName(s); named {
		return NetworkRule{}, Problem{Message: quote(s) + " is a host set, and one host is needed here", Fix: "name the host"}
	}
	var rule NetworkRule
	host, port, err := net.SplitHostPort(s)
	switch {
	case err == nil:
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return NetworkRule{}, Problem{
				Message: quote(port) + " is not a port",
				Fix:     "write one from 1 to 65535, or a map with host, ports and paths",
			}
		}
		rule.Ports = []uint16{uint16(number)}
	case strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]"):
		host = s[1 : len(s)-1]
	default:
		host = s
	}
	if rule.Host, err = ruleHost(host); err != nil {
		return NetworkRule{}, err
	}
	return rule, nil
}

func ruleHost(s string) (string, error) {
	if strings.Contains(s, "/") {
		return canonicalRange(s)
	}
	rest, wildcard := strings.CutPrefix(s, "*.")
	if s != "*" && strings.Contains(rest, "*") || strings.HasPrefix(s, ".") {
		return "", Problem{Message: quote(s) + " is not a host or a wildcard", Fix: "write a wildcard like *.example.com"}
	}
	host, err := CanonicalHost(rest)
	if err != nil {
		return "", err
	}
	addr, err := netip.ParseAddr(host)
	switch {
	case err == nil && wildcard:
		return "", Problem{Message: quote(s) + " is a wildcard on an address", Fix: "write a range like 192.0.2.0/24"}
	case err == nil:
		return netip.PrefixFrom(addr, addr.BitLen()).String(), nil
	case wildcard:
		return "*." + host, nil
	}
	return host, nil
}

func canonicalRange(s string) (string, error) {
	const mappedBits = 96
	prefix, err := netip.ParsePrefix(s)
	if err != nil {
		return "", Problem{
			Message: quote(s) + " is not a host or a CIDR",
			Fix:     "write a range like 192.0.2.0/24, or a map with host and paths",
		}
	}
	if prefix.Addr().Is4In6() && prefix.Bits() >= mappedBits {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mappedBits)
	}
	if prefix != prefix.Masked() {
		return "", Problem{
			Message: quote(s) + " does not start its range",
			Fix:     "write " + prefix.Masked().String() + " for the range, or " + prefix.Addr().String() + " for one address",
		}
	}
	return prefix.String(), nil
}

// Prefix returns the rule's addresses, and false if it names a host instead.
func (r NetworkRule) Prefix() (netip.Prefix, bool) {
	if !strings.Contains(r.Host, "/") {
		return netip.Prefix{}, false
	}
	prefix, err := netip.ParsePrefix(r.Host)
	return prefix, err == nil
}

// short reports whether the rule can be written without a map.
func (r NetworkRule) short() bool { return len(r.Ports) <= 1 && !r.inspects() && r.TLS == "" }

// inspects reports whether the rule needs to see inside HTTP requests.
func (r NetworkRule) inspects() bool { return len(r.Methods) > 0 || len(r.Paths) > 0 }

// String writes the rule as it could stand in a file.
func (r NetworkRule) String() string {
	if !r.short() {
		text, _ := json.Marshal(r) // Strings and numbers always marshal.
		return string(text)
	}
	host := r.Host
	if prefix, ok := r.Prefix(); ok && prefix.IsSingleIP() {
		host = prefix.Addr().String()
	}
	if len(r.Ports) == 0 {
		return host
	}
	return net.JoinHostPort(host, strconv.Itoa(int(r.Ports[0])))
}

// CoversHost reports whether every host of the other rule is one of this rule's.
func (r NetworkRule) CoversHost(other NetworkRule) bool {
	if outer, ok := r.Prefix(); ok {
		inner, ok := other.Prefix()
		return ok && outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
	}
	suffix, wildcard := strings.CutPrefix(r.Host, "*")
	return r.Host == other.Host || wildcard && strings.HasSuffix(other.Host, suffix)
}

// AllowedPorts returns the ports that the rule opens when it stands in an allow list.
func (r NetworkRule) AllowedPorts() []uint16 {
	if len(r.Ports) == 0 {
		return []uint16{80, 443}
	}
	return r.Ports
}

// canonical folds the other spellings of a mode into the constants.
func (m NetworkMode) canonical() NetworkMode {
	switch m {
	case "deny-all", "restricted":
		return DenyAll
	case "allow-all":
		return AllowAll
	}
	return m
}
