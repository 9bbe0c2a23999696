package open

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// line is a transport that counts requests, and cuts each answer after so many bytes if that is not zero.
type line struct {
	http.RoundTripper
	requests atomic.Int64
	cutAfter int64
}

func (l *line) RoundTrip(r *http.Request) (*http.Response, error) {
	l.requests.Add(1)
	response, err := l.RoundTripper.RoundTrip(r)
	if err == nil && l.cutAfter > 0 {
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.LimitReader(response.Body, l.cutAfter), response.Body}
	}
	return response, err
}

func shell(text string) events.Exec { return events.Exec{Run: contract.Command{Shell: text}} }

func TestTheClient(t *testing.T) {
	t.Parallel()
	b := open(up(t))
	api := b.Client()
	wire := &line{RoundTripper: api.HTTP.Transport}
	api.HTTP.Transport = wire

	var out strings.Builder
	status, err := api.Exec(t.Context(), b.id, "", shell("echo short"), client.Streams{Stdout: &out})
	require.NoError(t, err)
	assert.Equal(t, "short\n", out.String())
	assert.Equal(t, events.Succeeded, status.State)
	assert.EqualValues(t, 1, wire.requests.Load(), "a short command and its output take one request")

	wire.cutAfter = 1 << 20
	var stdout, stderr, want strings.Builder
	for i := range 300_000 {
		fmt.Fprintln(&want, i+1)
	}
	status, err = api.Exec(t.Context(), b.id, "", shell("echo ran >>log; seq 300000 & seq 300000 >&2; wait"), client.Streams{Stdout: &stdout, Stderr: &stderr, Sync: true})
	require.NoError(t, err)
	assert.Greater(t, wire.requests.Load(), int64(4))
	assert.True(t, status.Saved)
	for _, got := range []string{stdout.String(), stderr.String()} {
		assert.Equal(t, events.BlobOf([]byte(want.String())), events.BlobOf([]byte(got)), "no byte is missed or repeated at a cut")
	}
	assert.Equal(t, "ran\n", b.sh("cat log").OK())

	_, err = api.Exec(t.Context(), events.NewID(), "", shell("true"), client.Streams{})
	requireRefused(t, err, events.NotFound)
	_, err = api.Start(t.Context(), "*", "", shell("true"))
	requireRefused(t, err, events.NotFound)
	requireRefused(t, api.ReadFile(t.Context(), b.id, "absent", io.Discard), events.NotFound)
	_, err = api.WriteFile(t.Context(), b.id, "/usr/x", nil, 0)
	requireRefused(t, err, events.Forbidden)
}

func TestBadRequestsAreRefusedAndChangeNothing(t *testing.T) {
	t.Parallel()
	b := open(up(t))
	b.detach("echo ready; cat", "-i")
	api := b.Client()
	send := func(request, body string) (int, []byte) {
		method, path, _ := strings.Cut(request, " ")
		r, err := http.NewRequestWithContext(t.Context(), method, api.Server+"/v1/jobs/"+b.id+"/"+path, strings.NewReader(body))
		require.NoError(t, err)
		if api.Token != "" {
			r.Header.Set("Authorization", "Bearer "+api.Token)
		}
		response, err := api.HTTP.Do(r)
		require.NoError(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.StatusCode, answer
	}
	for _, c := range []struct {
		request, body string
		code          events.Code
	}{
		{"POST commands", "", events.Invalid},
		{"POST commands", `{"run": "true", "sudo": true}`, events.Invalid},
		{"POST commands", `{"run": "true", "env": {"A=B": ""}}`, events.Invalid},
		{"POST commands", `{"run": "` + strings.Repeat("x", 40<<10) + `"}`, events.TooLarge},
		{"POST commands?follow=yes", `{"run": "true"}`, events.Invalid},
		{"POST commands?sync=true", `{"run": "true"}`, events.Invalid},
		{"GET commands?after=-1", "", events.Invalid},
		{"GET commands/0", "", events.NotFound},
		{"GET commands/first/output", "", events.NotFound},
		{"GET commands/1/output?stdout=-1", "", events.Invalid},
		{"POST commands/1/input?offset=5", "after a gap", events.Conflict},
		{"POST commands/1/signal", `{}`, events.Invalid},
		{"POST commands/1/resize", `{"rows": 0, "columns": 80}`, events.Invalid},
		{"POST commands/2/signal", `{"name": "TERM"}`, events.NotFound},
		{"PUT files", "x", events.Invalid},
		{"PUT files?path=x&mode=4755", "x", events.Invalid},
		{"GET files?path=/", "", events.Invalid},
		{"POST network", `{}`, events.Invalid},
		{"POST network", `{"narrow": "deny_all", "widen": ["a.test"]}`, events.Invalid},
	} {
		_, answer := send(c.request, c.body)
		var problem events.Problem
		require.NoError(t, json.Unmarshal(answer, &problem), "%s: %s", c.request, answer)
		assert.Equal(t, c.code, problem.Code, "%s: %s", c.request, answer)
	}
	assert.Len(t, b.commands(), 1)

	for _, piece := range [][2]string{{"offset=0", "ab"}, {"offset=0", "ab"}, {"offset=1", "bc"}, {"end=true", "d"}} {
		code, answer := send("POST commands/1/input?"+piece[0], piece[1])
		require.Equal(t, http.StatusOK, code, "%s", answer)
	}
	assert.Equal(t, "ready\nabcd", b.do("attach", "1").OK(), "input that is sent twice is taken once")
	code, answer := send("PUT files?path=x&archive=true", "no tar file")
	assert.Equal(t, http.StatusBadRequest, code, "%s", answer)
}
