package recovery

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// With one attempt, a drain that counted as a fault would fail the job.
const drainedJob = heldJob + `  - {name: last, run: cat log}
agent_compute_contract: {control_plane: {max_attempts: 1}}
`

func TestDrainLetsACommandFinishAndTheJobMovesOn(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	controlPlane(w)
	leaving := w.Serve("executor", "--drain=10m")
	id := w.Submit(drainedJob)
	w.AwaitHold(1)
	leaving.Signal(syscall.SIGTERM)
	w.Eventually("the executor takes no more work", func() bool {
		executors, err := w.Client().Executors(t.Context())
		require.NoError(t, err)
		return executors[0].State == events.ExecutorStopping
	})
	w.Serve("executor")
	w.Release()
	leaving.Wait().Exits(0)

	status := requireSucceeds(t, w, id)
	assert.Equal(t, []int{1, 1, 1}, tries(status))
	assert.Equal(t, []int{1, 1, 2}, epochs(requireDrained(t, w, status)))
}

func TestDrainHandsBackALongCommandAtNoCost(t *testing.T) {
	t.Parallel()
	for _, service := range []string{"executor", "up"} {
		t.Run(service, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t)
			var leaving *harness.Process
			if service == "up" {
				leaving = w.Up()
			} else {
				leaving = w.ServeAll()[service]
			}
			id := w.Submit(drainedJob)
			w.AwaitHold(1)
			leaving.Stop().Exits(0)
			assert.Empty(t, holders(w))
			leaving.Restart()
			w.Release()

			status := requireSucceeds(t, w, id)
			assert.Equal(t, []int{1, 2, 1}, tries(status))
			e := requireDrained(t, w, status)
			assert.Equal(t, []int{1, 1, 2, 2}, epochs(e))
			assert.Equal(t, events.ReasonStopped, e.Run.Commands[1].Failure.Reason)
		})
	}
}

func requireDrained(t *testing.T, w *harness.World, status events.Status) *harness.Evidence {
	t.Helper()
	e := w.Evidence(status.ID)
	assert.Equal(t, 1, status.Attempt)
	assert.Equal(t, "first\nheld\n", e.File("logs/last.stdout"))
	assert.Equal(t, allConfirmed, e.Receipt.Cleanup)
	assert.Empty(t, w.Leaks())
	return e
}

// epochs gives the assignment in which each try ran.
func epochs(e *harness.Evidence) []int {
	var all []int
	for _, command := range e.Run.Commands {
		all = append(all, command.Epoch)
	}
	return all
}
