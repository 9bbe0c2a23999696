// Package placement tests where the built binary runs jobs, and what it says of those that wait.
package placement

import (
	"flag"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them can run at once than there are cores.
	if err := flag.Set("test.parallel", "4"); err != nil {
		os.Exit(1)
	}
	harness.Main(m)
}

const (
	quickJob = "steps: [{name: quick, run: echo quick}]\n"
	// heldJob stays in its second step until the world releases it.
	heldJob = `
steps:
  - {name: first, run: echo first >>log}
  - name: held
    run: ` + harness.Hold + `; cat log
`
)

var plane = harness.Plane

func queuedFor(reason events.Reason) func(events.Status) bool {
	return func(s events.Status) bool { return s.State == events.Queued && s.Reason == reason }
}

func requireSucceeds(t *testing.T, w *harness.World, id string) events.Status {
	t.Helper()
	status := w.Await(id, harness.Final)
	require.Equal(t, events.Succeeded, status.State, status.Message)
	require.Empty(t, status.Reason)
	return status
}

func executors(w *harness.World) []events.Executor {
	return harness.JSON[[]events.Executor](w.Run("executors", "--json"))
}
