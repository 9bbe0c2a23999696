package placement

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestOnlyAJobThatAnExecutorHoldsCountsAgainstItsTenantsLimit(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure(`
tenants: {default: {limits: {running_jobs: 1}}, other: {}}
policy: {version: v1, ceilings: {all: {tenants: ["*"]}}}
`)
	w.Up()
	first := w.Submit(heldJob + "  - {wait_for: go}\n  - {name: last, run: cat log}\n")
	w.AwaitHold(1)
	second := w.Submit(quickJob)
	assert.Contains(t, w.Await(second, queuedFor(events.ReasonTenantLimit)).Message, "limit of running jobs, which is 1")
	assert.Equal(t, events.Succeeded, w.RunJob(quickJob, "--tenant=other").State)

	w.Release()
	requireSucceeds(t, w, second)
	w.Run("signal", first, "go").OK()
	requireSucceeds(t, w, first)
}
