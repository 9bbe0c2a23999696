package policy

import (
	"encoding/hex"
	"net/http"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/triplane-run/triplane/pkg/events"
)

// Request is every way in which a server might understand an HTTP request. To be allowed, all of
// them must be. To be denied, one is enough.
type Request struct {
	// Methods holds the request's own, then those that its headers ask for instead.
	Methods []string
	// Paths holds the canonical path first. It is empty if the readings cannot be listed.
	Paths []string
}

// ReadRequest takes the path as it was written, without the query.
func ReadRequest(method, path string, header http.Header) Request {
	r := Request{Methods: []string{strings.ToUpper(method)}, Paths: readings(path)}
	for name, values := range header {
		// Servers in the style of CGI do not tell an underscore from a hyphen.
		switch strings.ReplaceAll(strings.ToLower(name), "_", "-") {
		case "x-http-method-override", "x-http-method", "x-method-override":
			for other := range strings.SplitSeq(strings.Join(values, ","), ",") {
				r.Methods = append(r.Methods, strings.ToUpper(strings.TrimSpace(other)))
			}
		case "x-original-url", "x-rewrite-url":
			r.Paths = nil
		}
	}
	return r
}

// Within judges the request by the methods and paths that something allows. An empty list is any.
func (r Request) Within(methods, globs []string) events.NetworkReason {
	unlisted := func(method string) bool { return !slices.Contains(methods, method) }
	outside := func(path string) bool {
		return !slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, path) })
	}
	switch {
	case len(methods) > 0 && (len(r.Methods) == 0 || slices.ContainsFunc(r.Methods, unlisted)):
		return events.NetMethod
	case len(globs) == 0:
	case len(r.Paths) > 0 && outside(r.Paths[0]):
		return events.NetPath
	case len(r.Paths) == 0 || slices.ContainsFunc(r.Paths[1:], outside):
		return events.NetAmbiguousPath
	}
	return events.NetRule
}

// touches judges the request by a deny rule. Many servers ignore case and a final slash, so it does too.
func (r Request) touches(methods, globs []string) (events.NetworkReason, bool) {
	if len(methods) > 0 && !slices.ContainsFunc(r.Methods, func(m string) bool { return slices.Contains(methods, m) }) {
		return "", false
	}
	if len(globs) > 0 && len(r.Paths) == 0 {
		return events.NetAmbiguousPath, true
	}
	for _, glob := range globs {
		folded := strings.ToLower(glob)
		for _, path := range r.Paths {
			bare := strings.TrimSuffix(strings.ToLower(path), "/")
			if doublestar.MatchUnvalidated(glob, path) ||
				doublestar.MatchUnvalidated(folded, bare) || doublestar.MatchUnvalidated(folded, bare+"/") {
				return events.NetDenyRule, true
			}
		}
	}
	return events.NetDenyRule, len(globs) == 0
}

// readings lists what a path becomes under every mixture of the liberties that servers take. It
// gives up on a path that could climb out of a folder, or that is not text.
func readings(path string) []string {
	const longest, most = 8 << 10, 32
	if !strings.HasPrefix(path, "/") || len(path) > longest {
		return nil
	}
	all := []string{decode(path, false)}
	for i := 0; i < len(all); i++ {
		p := all[i]
		if len(all) > most || !plain(p) {
			return nil
		}
		end := strings.IndexAny(p+"?", "?#")
		for _, other := range [...]string{decode(p, true), strings.ReplaceAll(p, `\`, "/"), withoutParameters(p), squeeze(p), p[:end]} {
			if !slices.Contains(all, other) {
				all = append(all, other)
			}
		}
	}
	return all
}

// Unescape undoes percent-escapes, and escapes of those. It leaves a malformed one as it is.
func Unescape(text string) string { return decode(decode(text, true), true) }

// decode undoes percent-escapes once. Unless slashes is set, an escaped slash stays, as %2F.
func decode(path string, slashes bool) string {
	if !strings.Contains(path, "%") {
		return path
	}
	out := make([]byte, 0, len(path))
	for i := 0; i < len(path); i++ {
		if path[i] != '%' || i+2 >= len(path) {
			out = append(out, path[i])
			continue
		}
		switch b, err := hex.DecodeString(path[i+1 : i+3]); {
		case err != nil:
			out = append(out, '%')
		case b[0] == '/' && !slashes:
			out, i = append(out, "%2F"...), i+2
		default:
			out, i = append(out, b[0]), i+2
		}
	}
	return string(out)
}

func plain(path string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		if strings.HasPrefix(segment, ".") && strings.Trim(segment, ". ") == "" {
			return false
		}
	}
	// Microsoft's servers read %u002e as a dot.
	return utf8.ValidString(path) && !strings.ContainsFunc(path, unicode.IsControl) && !strings.Contains(strings.ToLower(path), "%u00")
}

func withoutParameters(path string) string {
	if !strings.Contains(path, ";") {
		return path
	}
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		segments[i], _, _ = strings.Cut(segment, ";")
	}
	return strings.Join(segments, "/")
}

func squeeze(path string) string {
	for strings.Contains(path, "//") {
		path = strings.ReplaceAll(path, "//", "/")
	}
	return path
}
