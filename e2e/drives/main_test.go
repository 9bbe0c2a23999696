// Package drives tests, on the built binary, what outlives a job in a drive or in the setup cache.
package drives

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestMain(m *testing.M) { harness.Main(m) }

var plane = harness.Plane

// reads and writes are the contracts of a job that has one drive at /data.
func reads(name string) string { return plane("drives: [{name: " + name + ", path: /data}]") }

func writes(name string) string {
	return plane("drives: [{name: " + name + ", path: /data, mode: write}]")
}

// step is a job's only one, which is named work.
func step(script string) string {
	return "steps:\n  - name: work\n    run: |\n      set -e; " + script + "\n"
}

func create(w *harness.World, name string, flags ...string) events.Drive {
	return harness.JSON[events.Drive](tryCreate(w, name, flags...).Exits(0))
}

func tryCreate(w *harness.World, name string, flags ...string) harness.Result {
	return w.Run(append([]string{"drive", "create", name, "--size=1MiB", "--json"}, flags...)...)
}

func list(w *harness.World) []events.Drive {
	return harness.JSON[[]events.Drive](w.Run("drive", "ls", "--json").Exits(0))
}

func drive(t *testing.T, w *harness.World, name string) events.Drive {
	t.Helper()
	drives := list(w)
	i := slices.IndexFunc(drives, func(d events.Drive) bool { return d.Name == name })
	require.GreaterOrEqual(t, i, 0, "there is no drive %s", name)
	return drives[i]
}

func ends(t *testing.T, w *harness.World, id string, state events.State, reason events.Reason) events.Status {
	t.Helper()
	status := harness.JSON[events.Status](w.Run("wait", id, "--json"))
	if status.State != state || status.Reason != reason {
		t.Fatalf("the job is %s, %s: %s\n%s", status.State, status.Reason, status.Message, w.Run("logs", id))
	}
	return status
}

func succeeds(t *testing.T, w *harness.World, job string, flags ...string) events.Status {
	t.Helper()
	return ends(t, w, w.Submit(job, flags...), events.Succeeded, "")
}

// prints runs a job, and returns the output of its step work.
func prints(t *testing.T, w *harness.World, job string) string {
	t.Helper()
	return output(w, succeeds(t, w, job).ID, "work")
}

func output(w *harness.World, id, step string) string { return w.Run("logs", id, step).OK() }

var try, refused = (*harness.World).TrySubmit, harness.Refused

// stored lists files of the default tenant in the data directory's blob store.
func stored(t *testing.T, w *harness.World, glob string) []string {
	files, err := filepath.Glob(filepath.Join(w.Data, "blobs/default", glob))
	require.NoError(t, err)
	return files
}

func waitsFor(kind events.WaitKind) func(events.Status) bool {
	return func(s events.Status) bool { return s.WaitingFor == kind }
}

func approve(w *harness.World, id string) {
	w.Run("approve", id, "--digest", w.Await(id, waitsFor(events.ForApproval)).EvidenceDigest).OK()
}
