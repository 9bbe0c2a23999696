package keep

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
)

func TestATenantKeepsNoMoreSandboxesThanItMay(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure("tenants: {default: {limits: {sandboxes: 1}}}\npolicy: {version: one, ceilings: {all: {tenants: [default], data_classes: [none], keep_workspace: true}}}")
	w.Up()
	first, second := persistent("key: first")+step("touch made"), persistent("key: second")+step("true")
	succeeds(t, w, first)

	assert.Contains(t, w.Run("submit", w.Write("second.yaml", second)).Exits(2).Stderr, "limits.sandboxes")
	succeeds(t, w, first)
	w.Run("sandbox", "rm", "first").OK()
	succeeds(t, w, second)
}
