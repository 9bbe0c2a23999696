package operating

import (
	"net/http"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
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
	url := watchURL(w.Start("serve", "cleanup", watched))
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
	up := w.Up(watched, "--drain=1m")
	w.Submit("steps: [{name: held, run: " + harness.Hold + "}]")
	w.AwaitHold(1)
	up.Signal(syscall.SIGTERM)
	awaitReadiness(t, w, watchURL(up), "shutting down")
	w.Release()
	up.Wait().Exits(0)
}
