package client

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func tooMany(w http.ResponseWriter, after string) {
	w.Header().Set("Retry-After", after)
	w.WriteHeader(http.StatusTooManyRequests)
}

func TestARateLimitIsWaitedOut(t *testing.T) {
	t.Parallel()
	c, start := serve(t, func(call int, w http.ResponseWriter, _ *http.Request) {
		if call == 1 {
			tooMany(w, "1")
			return
		}
		fmt.Fprint(w, `{"name": "token:ci"}`)
	}), time.Now()
	me, err := c.WhoAmI(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "token:ci", me.Name)
	assert.GreaterOrEqual(t, time.Since(start), time.Second)
}

func TestARateLimitBeyondThePatienceIsReturned(t *testing.T) {
	c := serve(t, func(call int, w http.ResponseWriter, _ *http.Request) {
		assert.Equal(t, 1, call)
		tooMany(w, "3600")
	})
	var refusal *events.Error
	_, err := c.WhoAmI(t.Context())
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, events.RateLimited, refusal.Code)
	assert.Equal(t, 3600, refusal.RetryAfter)
}

func TestAnUploadWaitsOutARateLimit(t *testing.T) {
	t.Parallel()
	c := serve(t, func(call int, w http.ResponseWriter, r *http.Request) {
		if call == 1 {
			tooMany(w, "1")
			return
		}
		size, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprintf(w, `{"size": %d}`, size)
	})
	c.HTTP = &http.Client{Transport: &http.Transport{ExpectContinueTimeout: time.Minute}}
	stored, err := c.Upload(t.Context(), strings.NewReader("once"))
	require.NoError(t, err)
	assert.EqualValues(t, 4, stored.Size)
}

func TestAnUploadThatWasReadIsNotSentAgain(t *testing.T) {
	c := serve(t, func(call int, w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, 1, call, "the rest of a file would be stored as the whole")
		_, _ = io.Copy(io.Discard, r.Body)
		tooMany(w, "1")
	})
	var refusal *events.Error
	_, err := c.Upload(t.Context(), strings.NewReader("once"))
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, events.RateLimited, refusal.Code)
}

func TestPackStartsAnUploadOverWhileTheServerIsUnavailable(t *testing.T) {
	c := serve(t, func(call int, w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if call%2 == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			fmt.Fprint(w, `{"code": "unavailable", "message": "NATS is electing a leader"}`)
			return
		}
		assert.Contains(t, string(body), "all of it")
		assert.NoError(t, json.NewEncoder(w).Encode(events.BlobOf(body)))
	})
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "feed"), []byte("all of it"), 0o600))
	job := contract.Job{Source: &contract.Source{Dir: "."}, Files: map[string]contract.File{"feed": {Path: "feed"}}}
	packed, _, err := c.Pack(t.Context(), job, dir)
	require.NoError(t, err)
	assert.NotEmpty(t, packed.Source.Archive)
	assert.Equal(t, events.BlobOf([]byte("all of it")).Digest, packed.Files["feed"].Blob)
}
