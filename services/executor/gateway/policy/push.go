package policy

import (
	"net/http"
	"slices"
	"strings"
)

// Pushes reports whether a server could take the request for either half of a git push. The target is
// the path and query as they were written.
func (r Request) Pushes(target string, header http.Header) bool {
	const service = "git-receive-pack"
	// An ambiguous path has no readings, so all that could be one is searched instead.
	text := strings.Join(slices.Concat([]string{target}, header["X-Original-Url"], header["X-Rewrite-Url"], header["Content-Type"]), " ")
	text = strings.ToLower(Unescape(text))
	if r.Within([]string{http.MethodGet, http.MethodHead}, nil).Allows() {
		return strings.Contains(text, "service="+service)
	}
	return strings.Contains(text, service)
}
