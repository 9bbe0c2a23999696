package broker

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// reads reports whether the request can change nothing on a git server or its API.
func (r Request) reads() bool {
	const push, fetch = "git-receive-pack", "git-upload-pack"
	paths := r.Request.Paths
	query, err := url.QueryUnescape(r.Query)
	pushes := strings.Contains(strings.ToLower(query), "service="+push) ||
		slices.ContainsFunc(paths, func(path string) bool { return strings.HasSuffix(strings.ToLower(path), "/"+push) })
	switch {
	case err != nil || len(paths) == 0 || pushes || r.Header.Get("Upgrade") != "":
		return false
	case r.Request.Within([]string{http.MethodGet, http.MethodHead}, nil).Allows():
		return true
	}
	// An API may take a path of the caller's choosing, such as a file's. With this content type and no
	// query, it finds no parameters to act on.
	return r.Request.Within([]string{http.MethodPost}, []string{"/**/" + fetch}).Allows() && r.Query == "" &&
		slices.Equal(r.Header.Values("Content-Type"), []string{"application/x-" + fetch + "-request"})
}
