//go:build tools

package bench

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const workflowsInFlight = 64

// BenchmarkThreeSteps counts the jobs of three steps that need no sandbox, each from its submission until its
// receipt is stored, beside Temporal's workflows of three activities that do nothing.
func BenchmarkThreeSteps(b *testing.B) {
	w := harness.New(b)
	server := w.Up()
	compareRates(b, server, threeSleeps(b, w), temporal(b, "default"), temporal(b, "eager"))
}

func threeSleeps(b *testing.B, w *harness.World) load {
	api := w.Client()
	api.HTTP.Transport.(*http.Transport).MaxIdleConnsPerHost = workflowsInFlight
	sleep := contract.Step{Sleep: new(contract.Duration(0))}
	job := contract.Job{Steps: []contract.Step{sleep, sleep, sleep}}

	var logged []string
	for _, entry := range harness.JSON[[]events.Entry](w.Run("history", "--json", finish(b, api, job).ID)) {
		logged = append(logged, entry.Type)
	}
	require.Equal(b, []string{"submitted", "slept", "slept", "slept", "sealed", "cleaned", "succeeded"}, logged)
	return load{name: "triplane", inFlight: workflowsInFlight, run: func(int) { finish(b, api, job) }}
}

// temporal starts the development server, on a file that it syncs at each commit, and a worker of a kind.
func temporal(b *testing.B, kind string) load {
	w := harness.New(b)
	server, err := exec.LookPath("temporal")
	require.NoError(b, err)
	build := exec.CommandContext(b.Context(), "go", "build", "-o", w.Path("workflows"), ".")
	build.Dir, build.Env = "testdata/workflows", append(os.Environ(), "GOWORK=off")
	output, err := build.CombinedOutput()
	require.NoError(b, err, "%s", output)

	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	require.NoError(b, free.Close())
	w.Launch(w.Program(server, "server", "start-dev", "--headless", "--log-level=error",
		"--ip=127.0.0.1", "--port="+strconv.Itoa(free.Addr().(*net.TCPAddr).Port), "--db-filename="+w.Path("temporal.db"),
		"--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=FULL",
		"--dynamic-config-value=history.transferProcessorMaxPollRPS=10000",
	)).Await("Server:")
	w.Launch(w.Program(w.Path("workflows"), free.Addr().String(), w.Path("workflows.sock"), kind)).Await("ready")

	worker := &http.Client{Timeout: patience, Transport: &http.Transport{
		MaxIdleConnsPerHost: workflowsInFlight,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", w.Path("workflows.sock"))
		},
	}}
	// Under load the server fails a start now and then.
	run := func(int) {
		for range 3 {
			answer, err := worker.Post("http://workflows/", "", nil)
			require.NoError(b, err)
			problem, err := io.ReadAll(answer.Body)
			require.NoError(b, errors.Join(err, answer.Body.Close()))
			if answer.StatusCode == http.StatusOK {
				return
			}
			b.Logf("a workflow failed: %s", problem)
		}
		b.Error("three workflows failed in a row")
	}
	run(0)
	return load{name: "temporal-" + kind, inFlight: workflowsInFlight, run: run}
}
