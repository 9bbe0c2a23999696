//go:build tools

package policy

import (
	"crypto/md5"
	"fmt"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/blob/s3/s3test"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestToolAFileInS3IsPinnedByVersionAndDigest(t *testing.T) {
	t.Parallel()
	server := s3test.Start(t)
	versioned, plain := server.LockedBucket(t), server.Bucket(t)
	versioned.Prefix = "shop"
	put := func(at config.S3, key, text string) string {
		stored, err := server.Client.PutObject(t.Context(), at.Bucket, key, strings.NewReader(text), int64(len(text)), minio.PutObjectOptions{})
		require.NoError(t, err)
		return stored.VersionID
	}
	w := harness.New(t)
	w.Setenv("S3_SECRET", s3test.ReadOnlySecret)
	w.Configure(fmt.Sprintf(`
tenants: {shop: {limits: {upload_size: 1KiB}}, lab: {}}
credentials: {s3: {from_env: S3_SECRET}}
stores: {inputs: {versioned: %s, plain: %s}}
policy: {version: v1, ceilings: {shop: {tenants: [shop], stores: {inputs: ["*"]}}, lab: {tenants: [lab]}}}`, s3test.YAML(versioned), s3test.YAML(plain)))
	w.Up()
	w.Setenv("TRIPLANE_TENANT", "shop")

	job := func(at config.S3, key, more string) string {
		return fmt.Sprintf("steps: [{name: show, run: cat $TRIPLANE_FILES/feed}]\nfiles: {feed: {s3: 's3://%s/%s', %s}}\n", at.Bucket, key, more)
	}
	read := func(id string) string {
		return w.Evidence(succeeds(t, settled(w, id)).ID).File("logs/show.stdout")
	}
	const key = "shop/rates 100%+é?.csv"
	first, monday := put(versioned, key, "monday"), events.BlobOf([]byte("monday"))
	keyed := job(versioned, key, "") + "idempotency_key: rates"
	id := w.Submit(keyed)
	assert.Equal(t, "monday", read(id))
	manifest := w.Evidence(id).Run.Inputs
	assert.Equal(t, monday.Digest, manifest.Files["feed"])
	assert.Equal(t, events.Object{
		URL: "s3://" + versioned.Bucket + "/" + key, Version: first, ETag: fmt.Sprintf("%x", md5.Sum([]byte("monday"))), Blob: monday,
	}, manifest.Objects["feed"])
	require.NotEmpty(t, first)

	put(versioned, key, "tuesday")
	assert.Equal(t, id, w.Submit(keyed), "a changed object makes no new job")
	retried := statusOf(w.Run("retry", id, "--json")).ID
	assert.Equal(t, "monday", read(retried))
	assert.Equal(t, retried, w.Submit(keyed))
	assert.Equal(t, "tuesday", read(statusOf(w.Run("retry", retried, "job.yaml", "--json")).ID))
	assert.Equal(t, "monday", read(w.Submit(job(versioned, key, "version: '"+first+"', digest: '"+monday.Digest+"'"))))

	put(plain, "feed", "")
	id = w.Submit(job(plain, "feed", ""))
	assert.Empty(t, read(id))
	put(plain, "feed", "overwritten")
	assert.Contains(t, refused(t, events.Invalid, w.Run("retry", id, "--json")), "has the digest")

	put(versioned, "lab/feed", "not ours")
	put(plain, "large", strings.Repeat("x", 600))
	twice := fmt.Sprintf("steps: [{run: 'true'}]\nfiles: {a: {s3: 's3://%s/large'}, b: {s3: 's3://%[1]s/large'}}", plain.Bucket)
	for _, c := range []struct {
		job  string
		code events.Code
		why  string
	}{
		{job(versioned, key, "digest: '"+monday.Digest+"'"), events.Invalid, "and not " + monday.Digest},
		{job(versioned, key, "version: nonsense"), events.Invalid, `has no version "nonsense"`},
		{job(plain, "feed", "version: '"+first+"'"), events.Invalid, "has no version"},
		{job(versioned, "shop/missing", ""), events.Invalid, "job.yaml:2: files.feed: there is no object"},
		{job(versioned, "shop/../lab/feed", ""), events.Invalid, "is not a plain key"},
		{job(versioned, "shop/%2e%2e/lab/feed", ""), events.Invalid, "there is no object"},
		{job(versioned, "lab/feed", ""), events.AbovePolicy, "rule stores.inputs"},
		{twice, events.TooLarge, "has 600B, and the tenant's upload_size leaves the job room for 424B"},
	} {
		assert.Contains(t, refused(t, c.code, try(w, c.job)), c.why)
	}
	refused(t, events.AbovePolicy, try(w, job(plain, "feed", ""), "--tenant=lab"))
}
