package stores

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestAKeyIsUsedAgainAfterARestore(t *testing.T) {
	t.Parallel()
	var writes atomic.Int32
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { writes.Add(1) }))
	t.Cleanup(receiver.Close)
	w := harness.New(t)
	w.Configure(fmt.Sprintf(`
actions: {post: {http: {url: %s}}}
stores: {evidence: {immutable_job_artifacts: {copies: [{dir: vault}]}}}
`, receiver.URL))
	adopt(w, "vault")
	says := func(word string) string {
		return "idempotency_key: once\nsteps: [{name: say, run: echo " + word + "}]\npromote: {action: post}"
	}
	server := w.Up()
	w.Run("backup", "saved").OK()
	first := w.RunJob(says("first"))
	id := succeeded(t, first)
	server.Stop().Exits(0)
	require.NoError(t, os.RemoveAll(w.Data))
	w.Run("restore", "saved").OK()
	w.Up()

	require.Equal(t, id, w.Submit(says("second")))
	w.Await(id, events.Status.Settled)
	assert.Contains(t, w.Run("status", id).Stdout, "has ended before")
	assert.EqualValues(t, 1, writes.Load())
	w.Run("resolve", id, "--retry").OK()
	second := w.Await(id, harness.Final)
	succeeded(t, second)
	assert.EqualValues(t, 2, writes.Load())
	assert.Equal(t, "second\n", w.Evidence(id).File("logs/say.stdout"))
	folder := "vault/" + events.DefaultTenant + "/" + id
	for name, digest := range map[string]string{"receipt.dsse.json": first.ReceiptDigest, "receipt.dsse.json.000001": second.ReceiptDigest} {
		assert.Equal(t, digest, events.BlobOf([]byte(w.Read(folder+"/"+name))).Digest)
	}
	assert.Contains(t, w.Run("evidence", "holds", id).OK(), "renewed")

	// This is what an expiry leaves, which takes days.
	w.Sh(folder, `rm -f receipt.* $(ls | grep -v '\.'); echo '{"event":"expired","time":"2100-01-02T00:00:00Z"}' >custody.json.000001`)
	assert.Contains(t, w.Run("evidence", "export", id, "gone").Exits(2).Stderr, "expired, and was removed on 2100-01-02")
	assert.Contains(t, w.Run("logs", id).Exits(2).Stderr, "expired")
}
