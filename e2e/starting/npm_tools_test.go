//go:build tools

package starting

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// The dependency is a file, so no registry is asked. Setup must still install it for the check, by a lock that git ignores.
func TestToolANewJobInstallsAndTestsANodePackage(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Repo("shop", harness.Files{
		".gitignore":       "node_modules\npackage-lock.json\n",
		"package.json":     `{"dependencies": {"tax": "file:tax"}, "scripts": {"test": "node test.js"}}`,
		"test.js":          `require("assert").equal(require("tax"), 2)`,
		"tax/package.json": `{"name": "tax", "version": "1.0.0"}`,
		"tax/index.js":     "module.exports = 1",
	})
	w.Sh("shop", "npm install --offline --package-lock-only --no-audit --no-update-notifier")
	status := harness.JSON[events.Status](follow(t, w, "shop", "echo module.exports = 2 >tax/index.js").Exits(0))
	assert.Equal(t, events.Succeeded, status.Checks[0].State)
	assert.Equal(t, 1, status.Diff.Files)
	assert.Empty(t, status.Blocked)
}
