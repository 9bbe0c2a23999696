package reference

import (
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Matches reports whether a pattern covers the image. A pattern is a name in which each part may be a glob, and
// which is filled in as a name is. With no tag and no digest it covers every one.
func (r Reference) Matches(pattern string) bool {
	if pattern == "*" || pattern == "**" {
		return true
	}
	p := split(pattern)
	// The brackets of an IPv6 address are no glob.
	sameRegistry := p.Registry == r.Registry || doublestar.MatchUnvalidated(p.Registry, r.Registry)
	if !sameRegistry || !matchesPath(p.Path, r.Path) {
		return false
	}
	switch {
	case p.Digest != "":
		return r.Digest != "" && doublestar.MatchUnvalidated(p.Digest, r.Digest)
	case p.Tag == "" || p.Tag == "*":
		return true
	default:
		// No registry checks that a tag goes with the digest beside it, so any digest could hide behind a listed tag.
		return r.Digest == "" && doublestar.MatchUnvalidated(p.Tag, r.Tag)
	}
}

// matchesPath does not let acme/** cover the repository acme itself.
func matchesPath(pattern, path string) bool {
	if strings.HasSuffix(pattern, "/**") {
		pattern += "/*"
	}
	return doublestar.MatchUnvalidated(pattern, path)
}

// RegistryOf returns the registry of a name or a pattern, as it is written there.
func RegistryOf(pattern string) string { return split(pattern).Registry }
