package producers

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/porttest"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func configureWebhook(w *harness.World, url string) {
	w.Setenv("WEBHOOK_SECRET", secret)
	w.Configure(policy + fmt.Sprintf(`
credentials: {signing: {from_env: WEBHOOK_SECRET}}
tenants: {acme: {webhooks: [{name: ci, url: %q, credential: signing}]}}`, url))
}

func TestWebhooksTellOfAWaitAndOfTheEndThroughACrash(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	refused, taken := make(chan events.Webhook, 100), make(chan events.Webhook, 100)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		event, err := client.VerifyWebhook(r, secret)
		assert.NoError(t, err)
		if mended.Load() {
			taken <- event
			return
		}
		w.WriteHeader(http.StatusServiceUnavailable)
		refused <- event
	}))
	t.Cleanup(receiver.Close)
	w := harness.New(t)
	next := func(from <-chan events.Webhook) (event events.Webhook) {
		select {
		case event = <-from:
		case <-time.After(w.Patience):
			t.Fatal("waited in vain for a webhook")
		}
		return event
	}
	configureWebhook(w, receiver.URL)
	server := w.Up("--nats-listen", anyPort)
	job := newProducer(t, w, "acme").accepted("r", `{"request_id": "r", "job": {"steps": [{"approval": "may it go on?"}]}}`)

	first := next(refused)
	assert.Equal(t, events.JobWaiting, first.Type)
	assert.Equal(t, "may it go on?", first.Data.Wait.Why)
	server.Kill()
	mended.Store(true)
	server.Restart()
	assert.Equal(t, first, next(taken))

	w.Run("approve", job, "--tenant", "acme", "--digest", first.Data.EvidenceDigest).OK()
	last := first
	for last.ID == first.ID {
		last = next(taken)
	}
	assert.Equal(t, events.JobEnded, last.Type)
	assert.Equal(t, harness.JSON[events.Status](w.Run("status", job, "--tenant", "acme", "--json")), last.Data)
	assert.Equal(t, events.Succeeded, last.Data.State)
}

func TestTheClientsExamples(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	address := porttest.Reserve(t).String()
	configureWebhook(w, "http://"+address)
	w.Up("--listen", anyPort)
	token := func(holder, role string) string {
		return strings.TrimSpace(w.Run("token", "create", holder, "--role", role, "--tenant", "acme").OK())
	}

	command := exec.CommandContext(t.Context(), "go", "test", "-run", "^Example", "-count=1", "-vet=off", "-v", "-timeout", w.Patience.String(), "./pkg/client", "-examples")
	command.Dir = harness.Project(t)
	command.Env = append(command.Environ(), "TRIPLANE_SERVER="+w.Noted("api.url"), "TRIPLANE_TOKEN="+token("ci", "submit"),
		"REVIEWER_TOKEN="+token("reviewer", "review"), "WEBHOOK_ADDRESS="+address, "WEBHOOK_SECRET="+secret)
	said, err := command.CombinedOutput()
	require.NoError(t, err, "%s", said)
	written := strings.Count(w.Read(harness.Project(t)+"/pkg/client/example_test.go"), "\nfunc Example")
	assert.Equal(t, written, strings.Count(string(said), "--- PASS: Example"), "%s", said)
}
