package review

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// These use the background server alone, with the commands far apart, as on a laptop.

func awaitExit(w *harness.World) {
	w.Eventually("the background server has exited", func() bool { return len(w.Background()) == 0 })
}

func waitingPromotion(w *harness.World, config string) string {
	job := w.Write("job.yaml", reviewed+promotes("import"))
	return statusOf(w.Run("run", job, "--config", config, "--json").Exits(3)).ID
}

func TestACommandWithNoConfigDoesNotMakeTheDirectoryForgetItsOwn(t *testing.T) {
	t.Parallel()
	w, erp := harness.New(t), newReceiver(t)
	id := waitingPromotion(w, w.Write("a.yaml", "actions:\n"+erp.action("import", terms{})))
	w.Run("run", "--", "true").OK()
	awaitExit(w)

	assert.Contains(t, w.Run("approve", id).Stderr, "import: POST "+erp.url+"/import")
	w.Run("wait", id).OK()
	assert.Len(t, erp.received(), 1)
}

func TestAnActionThatWasRedefinedIsHeldUntilAPersonAgrees(t *testing.T) {
	t.Parallel()
	w, staging, production := harness.New(t), newReceiver(t), newReceiver(t)
	id := waitingPromotion(w, w.Write("a.yaml", "actions:\n"+staging.action("import", terms{})))
	other := w.Write("b.yaml", "actions:\n"+production.action("import", terms{}))

	w.Run("approve", id, "--config", other).OK()
	assert.Contains(t, w.Run("wait", id).Exits(3).Stdout, fmt.Sprintf("it was POST %s/import, and is now POST %s/import", staging.url, production.url))
	assert.Empty(t, production.received())

	w.Run("resolve", id, "--retry").OK()
	w.Run("wait", id).OK()
	assert.Empty(t, staging.received())
	assert.Len(t, production.received(), 1)
}

func TestAMissingSecretCostsNoApproval(t *testing.T) {
	t.Parallel()
	w, erp := harness.New(t), newReceiver(t)
	w.Configure(fmt.Sprintf(`
credentials:
  erp: {from_env: ERP_TOKEN}
  model: {from_env: MODEL_KEY, authority: {model: read}, host: model.test}
actions: {import: {http: {url: %s, credential: erp}}}`, erp.url))
	w.Setenv("MODEL_KEY", "model-secret")
	id := statusOf(w.Run("run", "--json", w.Write("job.yaml", `
agent_compute_contract: {execution_plane: {authority: {model: read}}}
steps: [{approval: go on}, {run: 'true'}]
promote: {action: import}`)).Exits(3)).ID
	awaitExit(w)

	w.Setenv("MODEL_KEY", "")
	assert.Contains(t, refused(t, w, events.Conflict, "approve", id), "MODEL_KEY")
	w.Setenv("MODEL_KEY", "model-secret")
	w.Run("approve", id).OK()
	assert.Contains(t, w.Run("wait", id).Exits(3).Stdout, "ERP_TOKEN")

	w.Setenv("ERP_TOKEN", "erp-secret")
	w.Run("resolve", id, "--retry").OK()
	w.Run("wait", id).OK()
	require.Len(t, erp.received(), 1)
	assert.Equal(t, "Bearer erp-secret", erp.received()[0].header.Get("Authorization"))
}

func TestAJobCanBeRetriedAfterAWaitLongerThanItsUploadsLast(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("feed", "rows")
	id := statusOf(w.Run("run", "--json", w.Write("job.yaml", "{files: {feed: {path: feed}}, steps: [{approval: go on}]}")).Exits(3)).ID
	uploads, err := filepath.Glob(filepath.Join(w.Data, "blobs", "*", "uploads", "*"))
	require.NoError(t, err)
	require.Len(t, uploads, 1)
	require.NoError(t, os.Remove(uploads[0])) // as the sweep does after a week

	w.Run("reject", id).OK()
	w.Run("wait", id).Exits(1)
	again := statusOf(w.Run("retry", id, "--json"))
	assert.Equal(t, events.ForApproval, statusOf(w.Run("wait", again.ID, "--json").Exits(3)).WaitingFor)
}
