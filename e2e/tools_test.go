//go:build tools

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func TestToolCosignVerifiesBothEnvelopes(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Repo("shop", shop)
	e := w.Evidence(w.RunJob(shopFix).ID)

	// Whatever cosign would fetch ends here, so it must verify offline.
	nowhere := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(nowhere.Close)
	w.Setenv("HTTPS_PROXY", nowhere.URL)
	w.Setenv("HTTP_PROXY", nowhere.URL)
	cosign := func(envelope, predicateType, subject string) harness.Result {
		return w.Launch(w.Program("cosign", "verify-blob-attestation",
			"--key", e.Key, "--signature", envelope, "--type", predicateType, "--insecure-ignore-tlog", subject)).Wait()
	}

	for _, c := range []struct{ envelope, predicateType, subject string }{
		{receipt.RunFile, receipt.RunType, receipt.PatchFile},
		{receipt.ReceiptFile, receipt.ReceiptType, receipt.EventsFile},
	} {
		envelope, subject := filepath.Join(e.Dir, c.envelope), filepath.Join(e.Dir, c.subject)
		assert.Contains(t, cosign(envelope, c.predicateType, subject).Exits(0).Stderr, "Verified OK")

		forged := w.Write("forged.json", withPayloadChanged(t, e.File(c.envelope), `"tenant":"default"`, `"tenant":"another"`))
		assert.Contains(t, cosign(forged, c.predicateType, subject).Exits(1).Stderr, "signature")
		cosign(envelope, c.predicateType, w.Write("changed", e.File(c.subject)+"\n")).Exits(1)
	}
}

func withPayloadChanged(t *testing.T, envelope, from, to string) string {
	t.Helper()
	var parsed struct{ Payload []byte }
	require.NoError(t, json.Unmarshal([]byte(envelope), &parsed))
	require.Contains(t, string(parsed.Payload), from)
	encode := base64.StdEncoding.EncodeToString
	return strings.Replace(envelope, encode(parsed.Payload), encode([]byte(strings.Replace(string(parsed.Payload), from, to, 1))), 1)
}

func TestToolAPythonProcessPool(t *testing.T) {
	t.Parallel()
	harness.EachUser(t, func(t *testing.T, w *harness.World) {
		w.Write("job.yaml", underMemoryLimit(w, `head -c 128M /dev/zero >/dev/shm/block &&
			python3 -c 'import multiprocessing; print(sum(multiprocessing.Pool(4).map(abs, [-20, 22])))'`))
		assert.Equal(t, "42\n", w.Run("run", "job.yaml").OK())
	})
}
