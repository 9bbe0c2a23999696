package manual

import (
	"net/url"
	"os"
	"path"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
)

// `make install` and `make dist` both lay the manual out with this script, and neither ships the source.
func TestAnInstalledManualHasNoDeadLink(t *testing.T) {
	w := harness.New(t)
	script, err := filepath.Abs(filepath.Join(top, "deploy/install.sh"))
	require.NoError(t, err)
	w.Setenv("PREFIX", w.Path("prefix"))
	w.Launch(w.Program(script, w.Binary)).Wait().OK()
	installed := w.Path("prefix/share/doc/triplane")

	followed := 0
	for _, p := range pages(t) {
		dir := path.Dir(p.path)
		if dir != "." && dir != "docs" {
			continue
		}
		text, err := os.ReadFile(filepath.Join(installed, p.path))
		require.NoError(t, err)
		for _, link := range parsePage(p.path, text).links {
			to, err := url.Parse(link.text)
			require.NoError(t, err, link.place)
			if !to.IsAbs() && to.Path != "" {
				followed++
				if _, err := os.Stat(filepath.Join(installed, dir, to.Path)); err != nil {
					t.Error(link.fault("%v", err))
				}
			}
		}
	}
	assert.Positive(t, followed, "links between pages stay")
}
