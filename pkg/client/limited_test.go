package client

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
