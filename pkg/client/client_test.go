package client

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"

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
