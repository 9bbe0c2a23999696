package contract

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Scopes returns the contract's scope and the job's, where given. A diff must satisfy them all.
func (j Job) Scopes() []Scope {
	var scopes []Scope
	if j.Contract != nil && j.Contract.Evidence.Scope != nil {
		scopes = append(scopes, *j.Contract.Evidence.Scope)
	}
	if j.Scope != nil {
		scopes = append(scopes, *j.Scope)
	}
	return scopes
}

// Allows reports whether a diff may change the file, whose path is relative to the workspace.
func (s Scope) Allows(file string) bool {
	// Bytes that are not UTF-8 are fine in a file name, but not to ValidPath.
	if !fs.ValidPath(strings.ToValidUTF8(file, "_")) {
		return false
	}
	// An exclusion is read widely: secrets/* covers every folder in secrets, with all that it holds.
	excludes := func(pattern string) bool {
		return !doublestar.ValidatePattern(pattern) || MatchGlob(pattern+"/", file) || MatchGlob(pattern, file)
	}
	includes := func(pattern string) bool { return MatchGlob(pattern, file) }
	return !slices.ContainsFunc(s.Exclude, excludes) && (len(s.Paths) == 0 || slices.ContainsFunc(s.Paths, includes))
}

// MatchGlob reports whether a relative path matches a pattern, in which * stays inside one folder and
// ** crosses any number. A pattern that ends in a name or a slash covers all that lies under it.
func MatchGlob(pattern, file string) bool {
	if pattern == "" {
		return false
	}
	namesFolder := strings.HasSuffix(pattern, "/") || !strings.ContainsAny(path.Base(pattern), "*?")
	if pattern = path.Clean(pattern); pattern == "." {
		return true
	}
	match := func(pattern string) bool {
		matched, err := doublestar.Match(pattern, file)
		return matched && err == nil
	}
	return match(pattern) || namesFolder && match(pattern+"/**")
}
