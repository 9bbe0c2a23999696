//go:build tools

package stores

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/blob/s3/s3test"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/events"
)

// region is a bucket behind a proxy, which can be made to cut every connection.
type region struct {
	config.S3
	away atomic.Bool
}

func behindProxy(t *testing.T, at config.S3) *region {
	r := &region{S3: at}
	target, err := url.Parse(at.Endpoint)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if r.away.Load() {
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, request)
	}))
	t.Cleanup(proxy.Close)
	r.Endpoint = proxy.URL
	return r
}

const onS3 = `
source: {git: ./shop}
files: {feed.csv: {path: ./feed.csv}}
setup: [{run: echo ready >~/setup}]
steps: [{name: fix, run: 'cat ~/setup $TRIPLANE_FILES/feed.csv; echo 42 >price; getent hosts denied.test >/dev/null; sleep 0.6'}]
checks: [{run: grep 42 price}]
artifacts: [price]
promote: {action: branch}
agent_compute_contract: {evidence_plane: {retain_days: 30}}
`

func TestToolServicesShareOnlyNATSAndS3(t *testing.T) {
	s3 := s3test.Start(t)
	blobs, eu, us, ap := s3.Bucket(t), behindProxy(t, s3.LockedBucket(t)), behindProxy(t, s3.LockedBucket(t)), behindProxy(t, s3.Bucket(t))
	ap.Credential, eu.Credential, us.Credential = "archive", "archive", "archive"
	w := harness.New(t)
	w.Repo("shop", harness.Files{"price": "41\n"})
	w.Write("feed.csv", "a,b\n")
	w.Configure(fmt.Sprintf(`
credentials: {s3: {from_env: BLOBS}, archive: {from_env: ARCHIVE}}
actions: {branch: {git: {url: ./shop, branch: "triplane/{job}"}}}
stores:
  blobs: {default: {region: eu, s3: %s}}
  evidence:
    immutable_job_artifacts:
      copies: [{region: eu, s3: %s}, {region: us, s3: %s}, {region: ap, s3: %s}]
`, s3test.YAML(blobs), s3test.YAML(eu.S3), s3test.YAML(us.S3), s3test.YAML(ap.S3)))
	w.Serve("nats")
	var evidence *harness.Process
	for service, secrets := range map[string][2]string{
		"intake": {s3test.Secret, s3test.ReadOnlySecret}, "scheduler": {s3test.Secret, s3test.ReadOnlySecret},
		"evidence": {s3test.ReadOnlySecret, s3test.Secret}, "cleanup": {s3test.Secret}, "executor": {},
	} {
		w.Setenv("BLOBS", secrets[0])
		w.Setenv("ARCHIVE", secrets[1])
		if p := w.Serve(service); service == "evidence" {
			evidence = p
		}
	}
	w.Setenv("BLOBS", "") // a caller holds neither
	w.Setenv("ARCHIVE", "")
	evidence.Await("the copies are whole")

	eu.away.Store(true)
	id := succeeded(t, w.RunJob(onS3))
	e := w.Evidence(id)
	assert.Equal(t, "ready\na,b\n", w.Run("logs", id, "fix").OK())
	assert.Contains(t, e.File("network.jsonl"), "denied.test")
	assert.Equal(t, "42", w.Sh("shop", "git show triplane/"+id+":price"))
	assert.Equal(t, "deleted", e.Receipt.Cleanup.Workspace)
	for _, key := range s3.Keys(t, blobs) {
		assert.Contains(t, key, "default/uploads/")
	}
	assert.Empty(t, w.Leaks())

	under := func(r *region, prefix string) []string {
		return s3.Keys(t, config.S3{Bucket: r.Bucket, Prefix: prefix})
	}
	objects := func(r *region) []string { return under(r, "default/"+id) }
	requireLocked := func(r *region, want minio.LegalHoldStatus) {
		require.NotEmpty(t, objects(r))
		for _, key := range objects(r) {
			hold, err := s3.Client.GetObjectLegalHold(t.Context(), r.Bucket, key, minio.GetObjectLegalHoldOptions{})
			require.NoError(t, err, key)
			assert.Equal(t, want, *hold, key)
			if !strings.Contains(key, "custody") {
				mode, until, err := s3.Client.GetObjectRetention(t.Context(), r.Bucket, key, "")
				require.NoError(t, err, key)
				assert.Equal(t, minio.Compliance, *mode)
				assert.WithinRange(t, *until, e.Receipt.RetainUntil, e.Receipt.RetainUntil.Add(time.Second), key)
			}
		}
	}
	w.Run("evidence", "hold", id, "--reason", "an audit").OK()
	requireLocked(us, minio.LegalHoldEnabled)
	assert.Empty(t, objects(eu))

	eu.away.Store(false)
	evidence = evidence.Restart() // which begins with a round
	w.Eventually("the copy has caught up", func() bool { return len(under(us, ".behind/")) == 0 })
	requireLocked(eu, minio.LegalHoldEnabled)
	w.Run("evidence", "release", id).OK()
	requireLocked(eu, minio.LegalHoldDisabled)

	us.away.Store(true)
	ap.away.Store(true)
	assert.Equal(t, e.Digest, w.Evidence(id).Digest)
	stuck := w.Submit("steps: [{run: 'true'}]")
	evidence.Await("triplane.work.seal.default." + stuck) // it was tried, and put back
	assert.Empty(t, harness.JSON[events.Status](w.Run("status", stuck, "--json")).EvidenceDigest)
	ap.away.Store(false)
	succeeded(t, w.Await(stuck, harness.Final))
}
