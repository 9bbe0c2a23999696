package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestASpareJailServesOneJobAndDoesNotOutliveItsServer(t *testing.T) {
	t.Parallel()
	harness.EachUser(t, func(t *testing.T, w *harness.World) {
		runJob := func() {
			require.Equal(t, events.Succeeded, w.RunJob("steps: [{run: mkdir /tmp/mine}]").State)
			require.Empty(t, w.Leaks())
		}
		// A spare is raised beside the job, which does not wait for it.
		awaitSpare := func() (pid int) {
			w.Eventually("a spare is ready", func() bool { pid = w.Spare(); return pid != 0 })
			return pid
		}
		runJob()
		assert.Zero(t, w.Spare(), "a background server has none")

		up := w.Up()
		runJob()
		first := awaitSpare()
		runJob()
		assert.NotEqual(t, first, awaitSpare())

		up.Kill()
		w.Eventually("the spare has ended", func() bool { return len(w.Running()) == 0 })
		leaks := strings.Join(w.Leaks(), "\n")
		assert.Contains(t, leaks, "boxes/spare-")
		up = up.Restart()
		assert.Empty(t, w.Leaks())

		runJob()
		up.Stop()
		assert.Empty(t, w.Leaks())
	})
}
