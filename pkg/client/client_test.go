package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// The end-to-end tests use this client against the real server. These servers only break in ways that it
// cannot be made to at a chosen byte.
func serve(t *testing.T, handle func(call int, w http.ResponseWriter, r *http.Request)) *Client {
	var (
		mu    sync.Mutex
		calls int
	)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		calls++
		handle(calls, w, r)
	}))
	t.Cleanup(server.Close)
	return &Client{Server: server.URL}
}

func cut(w http.ResponseWriter) {
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

func TestALogGoesOnWhereItWasCut(t *testing.T) {
	const log = "0123456789"
	c := serve(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		offset, _ := strconv.Atoi(r.URL.Query().Get("offset"))
		fmt.Fprint(w, log[offset:min(offset+3, len(log))])
		if offset+3 < len(log) {
			cut(w)
		}
	})
	var got strings.Builder
	require.NoError(t, c.Log(t.Context(), "id", Log{Step: "s", Stream: "stdout", Try: 1}, &got))
	require.Equal(t, log, got.String())
}

func TestAWatchRepeatsNothingAfterACut(t *testing.T) {
	c := serve(t, func(call int, w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, `{"revision": 2, "state": "running"}`)
		if call == 1 {
			cut(w)
		}
		fmt.Fprintln(w, `{"revision": 5, "state": "failed"}`)
	})
	var revisions []int
	for status, err := range c.Watch(t.Context(), "id") {
		require.NoError(t, err)
		revisions = append(revisions, status.Revision)
	}
	require.Equal(t, []int{2, 5}, revisions)
}

func TestTextThatIsNotUTF8IsRefusedNotChanged(t *testing.T) {
	c := serve(t, func(int, http.ResponseWriter, *http.Request) { t.Error("the job was sent") })
	_, err := c.Submit(t.Context(), contract.Job{Steps: []contract.Step{{Run: contract.Command{Args: []string{"cat", "\xff"}}}}})
	require.ErrorContains(t, err, "steps[0].run[1]: is not UTF-8")
}

func TestARequestIsRepeatedUnderOneIDUntilItHasAVerdict(t *testing.T) {
	ids := make(chan string, 10)
	c := serve(t, func(call int, w http.ResponseWriter, r *http.Request) {
		ids <- r.Header.Get(events.RequestIDHeader)
		w.WriteHeader(http.StatusConflict)
		fmt.Fprintf(w, `{"code": %q}`, []events.Code{events.Unavailable, events.Conflict}[min(call-1, 1)])
	})
	_, err := c.Cancel(t.Context(), "id", events.Cancel{})
	refusal, ok := errors.AsType[*events.Error](err)
	require.True(t, ok, err)
	require.Equal(t, events.Conflict, refusal.Code)
	require.Len(t, ids, 2)
	first, second := <-ids, <-ids
	require.NotEmpty(t, first)
	require.Equal(t, first, second)
}

func TestAStreamThatIsNotTriplanesIsGivenUp(t *testing.T) {
	for _, answer := range []struct{ media, body string }{
		{"text/html; charset=utf-8", "<html>Sign in</html>"}, {"text/plain", "OK"}, {"text/plain", ""},
		{"application/json", "{}"}, {"application/x-ndjson", "<html>"},
	} {
		c := serve(t, func(_ int, w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", answer.media)
			fmt.Fprint(w, answer.body)
			if answer.body == "" && strings.Contains(r.URL.Path, "/logs/") {
				cut(w)
			}
		})
		c.Patience = time.Millisecond
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		for _, err := range c.Events(ctx, "id", 0) {
			require.Error(t, err, answer)
		}
		_, err := c.Wait(ctx, "id")
		require.Error(t, err, answer)
		if answer.body == "" || strings.HasPrefix(answer.media, "text/html") { // any other could be a log
			require.Error(t, c.Log(ctx, "id", Log{Step: "s", Stream: "stdout", Follow: true}, io.Discard), answer)
		}
		require.NoError(t, ctx.Err(), answer)
		cancel()
	}
}

func TestAFilterCanBeAMapsKey(t *testing.T) {
	known := map[Filter]bool{{Labels: Labelled("a=1", "b=2")}: true, {}: true}
	require.True(t, known[Filter{Labels: Labelled("b=2", "a=1")}])
	require.True(t, known[Filter{Labels: Labelled()}])
	require.False(t, known[Filter{Labels: Labelled("a=1")}])
}
