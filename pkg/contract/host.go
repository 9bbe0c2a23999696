package contract

import (
	"net/netip"
	"net/url"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// CanonicalHost returns the one form in which a host is compared. A name becomes lower-case ASCII
// with no final dot. An address is written as net/netip does, and as IPv4 if it maps one.
func CanonicalHost(s string) (string, error) {
	if addr, err := netip.ParseAddr(s); err == nil && addr.Zone() == "" {
		return addr.Unmap().String(), nil
	}
	if err := notAHost(s); err != nil {
		return "", err
	}
	name, ok := asciiName(s)
	if !ok {
		return "", Problem{Message: quote(s) + " is not a host name", Fix: "write it like api.example.com"}
	}
	// Resolvers and URL parsers take a name that ends in a number for an address, each in its own way.
	last := name[strings.LastIndexByte(name, '.')+1:]
	if isDigits(last) || strings.HasPrefix(last, "0x") && strings.Trim(last[2:], lowerHex) == "" {
		return "", Problem{
			Message: quote(s) + " is neither a host name nor a plain address",
			Fix:     "write an address as four decimal numbers with no leading zeros, like 192.0.2.1",
		}
	}
	return name, nil
}

// notAHost explains what people most often write in place of a host.
func notAHost(s string) error {
	switch {
	case strings.TrimSpace(s) == "":
		return Problem{Message: "the host is empty", Fix: "name one, or remove the entry"}
	case s == "*":
		return Problem{Message: `"*" is not a host`, Fix: "list the hosts, or set network.initial to allow_all"}
	case strings.Contains(s, "://"):
		// The URL is not shown, since it may hold a password.
		problem := Problem{Message: "expected a host, found a URL", Fix: "write the host alone"}
		if u, err := url.Parse(s); err == nil && u.Host != "" {
			problem.Fix = "write " + quote(u.Host)
		}
		return problem
	}
	return nil
}

func asciiName(s string) (string, bool) {
	const longestName, longestLabel = 253, 63
	if len(s) > utf8.UTFMax*longestName || !utf8.ValidString(s) {
		return "", false
	}
	// Real hosts have underscores and doubled hyphens, which the strict profile refuses.
	profile := idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	name, err := profile.ToASCII(s)
	if name = strings.TrimSuffix(name, "."); err != nil || len(name) > longestName {
		return "", false
	}
	for label := range strings.SplitSeq(name, ".") {
		if len(label) > longestLabel || !madeOf(label, lowerLetters+digits+"-_") || label[0] == '-' {
			return "", false
		}
	}
	return name, true
}
