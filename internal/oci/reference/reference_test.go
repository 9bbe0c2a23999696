package reference

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var digest = "sha256:" + strings.Repeat("ab", 32)

func TestANameHasOneFullForm(t *testing.T) {
	for text, full := range map[string]string{
		"node":                          "docker.io/library/node:latest",
		"node:24":                       "docker.io/library/node:24",
		"library/node:24":               "docker.io/library/node:24",
		"index.docker.io/node:24":       "docker.io/library/node:24",
		"registry-1.docker.io/acme/a:1": "docker.io/acme/a:1",
		"GHCR.io./acme/a/b__c:V1.2-x":   "ghcr.io/acme/a/b__c:V1.2-x",
		"localhost/tools":               "localhost/tools:latest",
		"localhost:5000/tools":          "localhost:5000/tools:latest",
		"localhost:5000":                "docker.io/library/localhost:5000",
		"[::1]:5000/tools:1":            "[::1]:5000/tools:1",
		"node@" + digest:                "docker.io/library/node@" + digest,
		"node:24@" + digest:             "docker.io/library/node:24@" + digest,
	} {
		r, err := Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, full, r.String())
		again, err := Parse(full)
		require.NoError(t, err)
		assert.Equal(t, r, again)
	}
}

func TestWhatIsWrongWithAName(t *testing.T) {
	for text, part := range map[string]string{
		"": "repository", "Node": "repository", "a.test/../b": "repository", "a.test/a//b": "repository", "a.test/a?x=1": "repository",
		"https://a.test/a": "registry", "a.test:0/a": "registry", "0x7f.1/a": "registry", "*.test/a": "registry",
		"node:": "tag", "node:-1": "tag", "node:" + strings.Repeat("a", 129): "tag", "node:@" + digest: "tag",
		"node@": "digest", "node@sha256:ab": "digest", digest: "needs a repository",
	} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, part, text)
	}
}

func TestPatterns(t *testing.T) {
	for pattern, names := range map[string]struct{ covers, not []string }{
		"*":                         {covers: []string{"node", "a.test/a/b@" + digest}},
		"node":                      {[]string{"node:24", "docker.io/library/node@" + digest}, []string{"nodejs", "acme/node", "a.test/node", "a.test/library/node"}},
		"node:*":                    {[]string{"node", "node:24@" + digest}, []string{"node/x"}},
		"docker.io/library/node:24": {[]string{"node:24"}, []string{"node", "node:24-slim", "node:24@" + digest}},
		"node:{22,24}*":             {[]string{"node:22", "node:24-slim"}, []string{"node:20"}},
		"node@" + digest:            {[]string{"node:24@" + digest}, []string{"node:24", "debian@" + digest}},
		"node@*":                    {[]string{"node@" + digest}, []string{"node:24"}},
		"ghcr.io/acme/*":            {[]string{"ghcr.io/acme/a:1"}, []string{"ghcr.io/acme/a/b", "ghcr.io/acme-labs/a", "ghcr.io.test/acme/a", "ghcr.io:444/acme/a"}},
		"ghcr.io/acme/**":           {[]string{"ghcr.io/acme/a", "ghcr.io/acme/a/b:1"}, []string{"ghcr.io/acme", "ghcr.io/other/a"}},
		"docker.io/**":              {[]string{"node", "acme/a"}, []string{"ghcr.io/a"}},
		"acme/*":                    {[]string{"docker.io/acme/a"}, []string{"a.test/acme/a"}},
		"*.corp.test/**":            {[]string{"eu.corp.test/a"}, []string{"a.test/eu.corp.test/a", "eu.corp.test:5000/a"}},
		"localhost:5000/**":         {[]string{"localhost:5000/a:1"}, []string{"localhost:5001/a"}},
		"[::1]:5000/**":             {[]string{"[::1]:5000/a"}, []string{"[::2]:5000/a"}},
	} {
		for want, list := range map[bool][]string{true: names.covers, false: names.not} {
			for _, name := range list {
				r, err := Parse(name)
				require.NoError(t, err)
				assert.Equal(t, want, r.Matches(pattern), "%s and %s", pattern, name)
			}
		}
	}
}
