package history

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// The data directory was written by the first release, through testdata/make-released.sh. Keep it as it is.
func TestADataDirectoryOfTheFirstReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	fixture, err := filepath.Abs("testdata/released.tar.gz")
	require.NoError(t, err)
	w.Sh(w.Data, fmt.Sprintf("tar --no-same-owner -xzf '%s'", fixture))
	w.Write(filepath.Join(filepath.Dir(w.Data), "key.pub"), w.Read(filepath.Join(w.Data, "evidence", ".keys", "signing.pub")))
	w.Up()

	jobs := map[string]events.Status{}
	for _, status := range list(w) {
		jobs[status.Name] = status
	}
	require.Len(t, jobs, 5)
	assert.Equal(t, events.ReasonStepFailed, jobs["failed"].Reason)
	assert.Contains(t, w.Evidence(jobs["failed"].ID).File("patch.diff"), "+failed")

	assert.Contains(t, w.Run("evidence", "report", jobs["failed"].ID, "-o", "-").OK(), "The evidence holds")
	assert.Contains(t, w.Run("evidence", "show", jobs["approval"].ID).OK(), "modified notes.txt")
	assert.Contains(t, w.Run("compare", jobs["succeeded"].ID, w.Evidence(jobs["failed"].ID).Dir).OK(), "These runs are comparable")

	w.Run("signal", jobs["signal"].ID, "go").OK()
	w.Run("approve", jobs["approval"].ID, "--digest", jobs["approval"].EvidenceDigest).OK()
	for _, name := range []string{"succeeded", "queued", "signal", "approval"} {
		status := succeeds(t, w, jobs[name].ID)
		assert.Equal(t, 1, status.Steps[0].Tries, name)
		assert.Equal(t, "first\n"+name+"\n", w.Evidence(status.ID).File("logs/show.stdout"), "its source and its checkpoint were read")
	}

	w.Sh(".", "mkdir source; echo first >source/notes.txt; chmod 644 source/notes.txt; touch -d @1767225600 source/notes.txt")
	assert.Equal(t, jobs["succeeded"].ID, w.Submit(`
name: succeeded
idempotency_key: succeeded
source: {dir: source}
steps: [{name: edit, run: "echo succeeded | tee -a notes.txt"}, {name: show, run: cat notes.txt}]
`), "the same job under its key is the first")
}
