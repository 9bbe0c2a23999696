package ceiling

import (
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// An address that is accepted has the path that a server which tidies it would see, and is written as it is read.
func FuzzGitURL(f *testing.F) {
	for _, seed := range []string{"https://Git.test/acme/shop.git/", "http://[::1]:8080", "https://a.test:443/b/../c", "https://a.test/b%2fc"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var address, again GitURL
		if address.Set(text) != nil {
			return
		}
		u, err := url.Parse(text)
		require.NoError(t, err)
		assert.Equal(t, path.Clean("/"+u.EscapedPath()), "/"+strings.Join(address.Path, "/"))
		require.NoError(t, again.Set(address.String()), address.String())
		assert.Equal(t, address, again)
	})
}
