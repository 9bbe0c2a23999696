//go:build tools

package recovery

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/contract"
)

func TestToolTwoHundredJobsAndACrashLeaveNothing(t *testing.T) {
	t.Parallel()
	const jobs, slots = 200, 8
	w := harness.New(t)
	executor := w.ServeAll("--slots=8")["executor"]
	processes := len(w.Running())
	var ids []string
	submit := func(count int, yaml string) {
		file, err := contract.Parse("job.yaml", []byte(yaml))
		require.NoError(t, err)
		client := w.Client()
		for range count {
			status, err := client.Submit(t.Context(), file.Job)
			require.NoError(t, err)
			ids = append(ids, status.ID)
		}
	}
	const littering = "steps: [{run: echo work >file; setsid sleep 300 &}, {run: cat file}]"
	submit((jobs-slots)/2, littering)
	submit(slots, heldJob)
	submit((jobs-slots)/2, littering)
	w.AwaitHold(slots)
	executor.Restart()
	w.KeepReleasing()

	resumed := 0
	for _, id := range ids {
		resumed += requireSucceeds(t, w, id).Attempt - 1
	}
	assert.GreaterOrEqual(t, resumed, slots)
	assert.Empty(t, w.Leaks())
	assert.Len(t, w.Running(), processes)
}
