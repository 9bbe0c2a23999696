package firewall

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

// FuzzPattern compares a glob's regular expression with the gateway's judgement of the same path.
func FuzzPattern(f *testing.F) {
	for _, glob := range []string{"/v1/**", "/*/x", "/a*b/**/c.*"} {
		for _, path := range []string{"/v1/a%2Fb/", "/v1/../x", "/a.b/@x/c.js"} {
			f.Add(glob, path)
		}
	}
	f.Add("/a*/**", "/a")
	f.Fuzz(func(t *testing.T, glob, path string) {
		rule := contract.NetworkRule{Host: "a.test", Paths: []string{glob}}
		if len(placement.KindsOfAllow(rule)) > 0 || !strings.HasPrefix(path, "/") || len(glob) > 100 || len(path) > 200 {
			t.Skip("the rule is refused, no request has the path, or it is only slow")
		}
		text := matchOf(rule).Path
		if text.Regex == "" && text.Exact == path || text.Regex != "" && regexp.MustCompile(text.Regex).MatchString(path) {
			require.True(t, gatewayAllows(glob, path))
		}
	})
}

// gatewayAllows makes up for the one known difference. A final /** covers the folder itself, but the gateway's glob
// library misses that after a star that stands for nothing: it denies /a under /a*/**, and allows /ab.
func gatewayAllows(glob, path string) bool {
	globs := []string{glob}
	for strings.Contains(glob, "/**/**/") || strings.HasSuffix(glob, "*/**") {
		if folder, ok := strings.CutSuffix(glob, "*/**"); ok {
			glob = folder + "*"
		} else {
			glob = strings.Replace(glob, "/**/**/", "/**/", 1)
		}
		globs = append(globs, glob)
	}
	return policy.ReadRequest("GET", path, nil).Within(nil, globs).Allows()
}
