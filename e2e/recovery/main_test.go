// Package recovery crashes, freezes and stops parts of the built binary, and tests what becomes of jobs.
package recovery

import (
	"flag"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for a lease to lapse, so more of them can run at once than there are cores.
	if err := flag.Set("test.parallel", "10"); err != nil {
		os.Exit(1)
	}
	harness.Main(m)
}

// heldJob stays in its second step until the world releases it.
const heldJob = `
steps:
  - {name: first, run: echo first >>log}
  - name: held
    run: ` + harness.Hold + `; echo held >>log; cat log
`

const quickJob = "steps: [{name: quick, run: echo quick}]\n"

// controlPlane starts every service but the executor.
func controlPlane(w *harness.World) map[string]*harness.Process {
	servers := map[string]*harness.Process{}
	for _, service := range harness.Services {
		if service != "executor" {
			servers[service] = w.Serve(service)
		}
	}
	return servers
}

// holders lists the commands that are at a harness.Hold.
func holders(w *harness.World) []harness.Running {
	return slices.DeleteFunc(w.Running(), func(r harness.Running) bool { return !slices.Equal(r.Args, []string{"sleep", "900"}) })
}

// awaitNoHolder waits until a guest that was at a Hold has died.
func awaitNoHolder(w *harness.World) {
	w.Eventually("the held command has ended", func() bool { return len(holders(w)) == 0 })
}

func inPhase(phase events.Phase) func(events.Status) bool {
	return func(s events.Status) bool { return s.Phase == phase }
}

func inState(state events.State) func(events.Status) bool {
	return func(s events.Status) bool { return s.State == state }
}

func requireSucceeds(t testing.TB, w *harness.World, id string) events.Status {
	t.Helper()
	return requireEnds(t, w, id, events.Succeeded, "")
}

func requireEnds(t testing.TB, w *harness.World, id string, state events.State, reason events.Reason) events.Status {
	t.Helper()
	status := w.Await(id, harness.Final)
	require.Equal(t, events.Outcome{State: state, Reason: reason}, events.Outcome{State: status.State, Reason: status.Reason}, status.Message)
	return status
}

func history(t testing.TB, w *harness.World, id string) []events.Entry {
	t.Helper()
	log, err := w.Client().History(t.Context(), id)
	require.NoError(t, err)
	return log
}

// entries returns those of one type in a job's log.
func entries(t testing.TB, w *harness.World, id, kind string) []events.Entry {
	t.Helper()
	return slices.DeleteFunc(history(t, w, id), func(e events.Entry) bool { return e.Type != kind })
}

// tries says how often each step was started.
func tries(status events.Status) []int {
	var counts []int
	for _, step := range slices.Concat(status.Setup, status.Steps) {
		counts = append(counts, step.Tries)
	}
	return counts
}

var allConfirmed = events.Cleanup{Sandboxes: "confirmed", Grants: "confirmed", Workspace: "deleted"}
