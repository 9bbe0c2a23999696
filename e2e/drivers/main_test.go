// Package drivers tests, on the built binary, which driver a job gets and that a contract means the same under each.
package drivers

import (
	"archive/tar"
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestMain(m *testing.M) { harness.Main(m) }

// bare is the config of a machine that has neither runsc nor a kernel, whatever this one has.
const bare = "drivers: {gvisor: {runsc: ./later/runsc}, microvm: {kernel: ./later/kernel}}\n"

const quickJob = "steps: [{run: 'true'}]\n"

var plane = harness.Plane

// refusal returns what is said of a job that is not accepted.
func refusal(w *harness.World, job string) string {
	return w.Run("submit", w.Write("job.yaml", job)).Exits(2).Stderr
}

func requireEnds(t *testing.T, w *harness.World, id string, state events.State, reason events.Reason) events.Status {
	t.Helper()
	status := w.Await(id, harness.Final)
	if status.State != state || status.Reason != reason {
		t.Fatalf("the job ended as %s, %s: %s\n%s", status.State, status.Reason, status.Message, w.Run("logs", id))
	}
	return status
}

type finding struct{ State, Detail string }

// doctor returns the report by the name of each check.
func doctor(w *harness.World, exit int, flags ...string) map[string]finding {
	type check struct {
		Name string
		finding
	}
	findings := map[string]finding{}
	for _, c := range harness.JSON[struct{ Checks []check }](w.Run(append([]string{"doctor", "--json"}, flags...)...).Exits(exit)).Checks {
		findings[c.Name] = c.finding
	}
	return findings
}

// layerOf is an image's layer with one program.
func layerOf(t *testing.T, path string, program []byte) []byte {
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	require.NoError(t, archive.WriteHeader(&tar.Header{Name: path, Mode: 0o755, Size: int64(len(program))}))
	_, err := archive.Write(program)
	require.NoError(t, err)
	require.NoError(t, archive.Close())
	return layer.Bytes()
}
