package operating

import (
	"context"
	"net"
	"net/http"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func awaitReadiness(t *testing.T, w *harness.World, url, want string) {
	t.Helper()
	w.Eventually("/readyz says "+want, func() bool {
		status, said := get(t, url+"/readyz")
		return said == want+"\n" && (status == http.StatusOK) == (want == "ready")
	})
	status, _ := get(t, url+"/healthz")
	assert.Equal(t, http.StatusOK, status, "a process that is %q is alive", want)
}

func TestAProcessIsReadyOnlyWhileItHasNATS(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	url := w.Start("serve", "cleanup", harness.Watched).WatchURL()
	awaitReadiness(t, w, url, "starting")
	assert.Contains(t, w.Run("health", url).Exits(1).Stderr, "starting")

	nats := w.Serve("nats")
	awaitReadiness(t, w, url, "ready")
	assert.Equal(t, "ready\n", w.Run("health", url).OK())

	nats.Kill()
	awaitReadiness(t, w, url, "the cleanup has lost NATS")
	assert.Equal(t, "alive\n", w.Run("health", url+"/healthz").OK())
	w.Run("health", "127.0.0.1").Exits(2)
}

func TestAProcessThatDrainsIsAliveButNotReady(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	up := w.Up(harness.Watched, "--drain=1m")
	w.Submit("steps: [{name: held, run: " + harness.Hold + "}]")
	w.AwaitHold(1)
	up.Signal(syscall.SIGTERM)
	awaitReadiness(t, w, up.WatchURL(), "shutting down")
	w.Release()
	up.Wait().Exits(0)
}

func TestTheAPIIsReadyOnlyWhileAnExecutorTakesJobs(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	api := &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", w.Socket())
	}}}
	defer api.CloseIdleConnections()
	readiness := func() int {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost/readyz", nil)
		require.NoError(t, err)
		response, err := api.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	name := harness.JSON[[]events.Executor](w.Run("executors", "--json"))[0].Name
	w.Run("executors", "drain", name).OK()
	assert.Equal(t, http.StatusServiceUnavailable, readiness())
	w.Run("executors", "resume", name).OK()
	w.Eventually("the API is ready", func() bool { return readiness() == http.StatusOK })
}
