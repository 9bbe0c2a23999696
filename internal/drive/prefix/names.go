package prefix

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/triplane-run/triplane/pkg/events"
)

const (
	longestKey  = 1024
	longestName = 255
)

// Parse splits an s3:// URL into its bucket and a prefix, which is empty or ends in a slash.
func Parse(url string) (bucket, prefix string, err error) {
	rest, ok := strings.CutPrefix(url, "s3://")
	bucket, prefix, _ = strings.Cut(rest, "/")
	if !ok || bucket == "" {
		return "", "", fmt.Errorf("%q is not an s3:// URL", url)
	}
	if prefix == "" {
		return bucket, "", nil
	}
	prefix = strings.TrimSuffix(prefix, "/")
	if why := unfit("", prefix); why != "" {
		return "", "", fmt.Errorf("the prefix of %q %s", url, why)
	}
	return bucket, prefix + "/", nil
}

// unfit says why a name under a prefix cannot be both a key and a path, if it cannot. Servers and proxies
// differ on what such a key means, and some would take it for one outside the prefix.
func unfit(prefix, name string) string {
	parts := strings.Split(name, "/")
	switch {
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unlistable):
		return "is not plain text in UTF-8"
	case slices.ContainsFunc(parts, func(part string) bool { return part == "" || part == "." || part == ".." }):
		return `has a part that is empty, "." or ".."`
	case strings.Contains(name, `\`):
		return "has a backslash"
	case len(prefix)+len(name) > longestKey || slices.ContainsFunc(parts, func(part string) bool { return len(part) > longestName }):
		return "is too long"
	}
	return ""
}

// unlistable is true of control characters, and of the two others that XML cannot carry.
func unlistable(r rune) bool { return unicode.IsControl(r) || r == 0xFFFE || r == 0xFFFF }

// noteParents adds the folders above a relative name to a set.
func noteParents(folders map[string]bool, name string) {
	for dir := path.Dir(name); dir != "." && !folders[dir]; dir = path.Dir(dir) {
		folders[dir] = true
	}
}

func skip(s *events.LeftOut, name, why string) {
	const shown = 10
	if s.Count++; len(s.First) < shown {
		s.First = append(s.First, fmt.Sprintf("%.120q %s", name, why))
	}
}
