package scheduler

import (
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// What a real server makes of the signatures is tested with the S3 store. This one has no files.
func TestOnlyTheExecutorThatHoldsAJobIsLentItsBuckets(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.True(t, r.URL.Query().Has("X-Amz-Signature"))
		w.WriteHeader(http.StatusNotFound)
		_, _ = io.WriteString(w, "<Error><Code>NoSuchKey</Code></Error>")
	}))
	defer server.Close()
	secret := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(secret, []byte("access:secret"), 0o600))
	named := config.Stores{Blobs: map[string]config.Store{"eu": {S3: &config.S3{Endpoint: server.URL, Bucket: "blobs", Prefix: "p", Credential: "s3"}}}}
	files := stores.Open(&config.Config{Stores: named, Credentials: map[string]config.Credential{"s3": {FromFile: secret}}}, t.TempDir(), t.TempDir())
	b := bustest.Start(t).Connect()
	logs := joblog.New(b, files)
	require.NoError(t, lendBlobs(t.Context(), b, logs, files))

	holder, err := stores.Borrowing(&config.Config{Stores: named}, t.TempDir(), b)
	require.NoError(t, err)
	other, err := stores.Borrowing(&config.Config{Stores: named}, t.TempDir(), b)
	require.NoError(t, err)
	job, at := events.Ref{Tenant: "acme", ID: events.NewID()}, events.Stores{Blobs: "eu"}
	head, err := logs.Load(t.Context(), job)
	require.NoError(t, err)
	log := func(e events.Entry) {
		e.Revision = head.Revision() + 1
		head, err = logs.Append(t.Context(), head, &e)
		require.NoError(t, err)
	}
	read := func(bucket blob.Bucket) error { return bucket.Verify(events.BlobOf([]byte("abc")).Digest) }
	const notYours, noFile, noRead = "not this executor's", "no file of a job", "no read of the job's image"

	require.ErrorContains(t, read(holder.Job(job, at)), notYours)
	image := events.Image{Digest: events.BlobOf([]byte("manifest")).Digest, Imported: true, Store: "eu"}
	log(events.Entry{Request: &events.Request{Submit: &events.Submission{Job: contract.Job{}.WithDefaults(), Stores: at, Image: &image}}})
	log(events.Entry{Position: events.Position{Assignment: &events.Assignment{Executor: "host-" + holder.Mark()}}})
	require.ErrorIs(t, read(holder.Job(job, at)), fs.ErrNotExist)
	require.ErrorIs(t, read(holder.Checkpoints(job, at)), fs.ErrNotExist)

	require.ErrorContains(t, read(other.Job(job, at)), notYours)
	require.ErrorContains(t, read(holder.Job(events.Ref{Tenant: "other", ID: job.ID}, at)), notYours)
	require.ErrorContains(t, read(holder.Uploads("acme", "eu")), noFile)
	require.ErrorContains(t, read(holder.History("acme", "eu")), noFile)
	require.ErrorContains(t, read(holder.Job(job, at).In("deeper")), noFile)
	require.ErrorContains(t, read(holder.Evidence(job, at)), "no evidence destination")
	for _, name := range []string{"", "..", "%2e%2e%2fother", `a\b`} {
		_, ok := stores.Owner("acme/jobs/" + job.ID + "/" + name)
		assert.False(t, ok, name)
	}

	require.ErrorIs(t, read(holder.ImageFor(job, image)), fs.ErrNotExist)
	require.ErrorContains(t, read(other.ImageFor(job, image)), notYours)
	require.ErrorContains(t, read(holder.Image("acme", image)), noFile)
	another := image
	another.Digest = events.BlobOf([]byte("another")).Digest
	require.ErrorContains(t, read(holder.ImageFor(job, another)), noRead)
	require.ErrorContains(t, read(holder.ImageFor(job, image).In("deeper")), noRead)
	_, err = holder.ImageFor(job, image).PutBytes([]byte("planted"))
	require.ErrorContains(t, err, noRead)

	log(events.Entry{Release: &events.Release{}})
	require.ErrorContains(t, read(holder.ImageFor(job, image)), notYours)
	require.ErrorContains(t, read(holder.Job(job, at)), notYours)
}
