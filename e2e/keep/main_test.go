// Package keep tests persistent sandboxes and their snapshots, through the built binary.
package keep

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them can run at once than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		os.Exit(1)
	}
	harness.Main(m)
}

// persistent begins a job file. Each argument is the inside of a map.
func persistent(sandbox string, plane ...string) string {
	return fmt.Sprintf("sandbox: {%s}\nagent_compute_contract: {execution_plane: {%s}}\n", sandbox, strings.Join(append(plane, "persistent: true"), ", "))
}

func step(script string) string { return fmt.Sprintf("steps: [{name: work, run: %q}]\n", script) }

func run(w *harness.World, job string) events.Status { return w.Await(w.Submit(job), harness.Final) }

func succeeds(t *testing.T, w *harness.World, job string) events.Status {
	t.Helper()
	status := run(w, job)
	require.Equal(t, events.Succeeded, status.State, status.Message)
	return status
}

// prints returns what a job's step printed.
func prints(t *testing.T, w *harness.World, job string) string {
	t.Helper()
	return printed(w, succeeds(t, w, job))
}

func printed(w *harness.World, s events.Status) string {
	var out strings.Builder
	if err := w.Client().Log(context.Background(), s.ID, client.Log{Step: "work", Stream: "stdout"}, &out); err != nil {
		return "no log: " + err.Error()
	}
	return out.String()
}

// failsToStart requires that no command ran.
func failsToStart(t *testing.T, w *harness.World, reason events.Reason, job string) events.Status {
	t.Helper()
	status := run(w, job)
	require.Equal(t, reason, status.Reason, status.Message)
	require.Zero(t, status.Attempt)
	return status
}

func snapshots(w *harness.World, key ...string) []events.Snapshot {
	return harness.JSON[[]events.Snapshot](w.Run(append([]string{"snapshot", "ls", "--json"}, key...)...))
}

// stored returns the content of each file that snapshots are made of.
func stored(w *harness.World) (files []string) {
	_ = filepath.WalkDir(filepath.Join(w.Data, "blobs", w.Tenant, "kept", "snapshots"), func(path string, _ fs.DirEntry, _ error) error {
		if content, err := os.ReadFile(path); err == nil {
			files = append(files, string(content))
		}
		return nil
	})
	return files
}
