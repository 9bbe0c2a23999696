package history

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

// get returns an answer whose body has yet to be read. The header is a name and a value, or several.
func get(t *testing.T, w *harness.World, path string, header ...string) *http.Response {
	t.Helper()
	api := w.Client()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, api.Server+path, nil)
	require.NoError(t, err)
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := api.HTTP.Do(request)
	require.NoError(t, err)
	return response
}

// read is get for an answer that ends.
func read(t *testing.T, w *harness.World, path string, header ...string) (status int, _ http.Header, body string) {
	t.Helper()
	response := get(t, w, path, header...)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, response.Header, string(text)
}

func TestListPagesAndFilters(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	var all []string
	for n, step := range []string{"wait_for: go", "approval: look", "wait_for: go", "sleep: 1h", "wait_for: go"} {
		id := w.Submit(fmt.Sprintf("name: job%d\nlabels: {team: 'a&b=c', odd: '%t'}\nsteps: [{name: pause, %s}]", n, n%2 == 1, step))
		w.Await(id, isWaiting)
		w.AwaitListed(id)
		all = slices.Insert(all, 0, id)
	}
	third := list(w)[2]
	changed, _ := third.UpdatedAt.MarshalText()
	for _, c := range []struct{ flags, want []string }{
		{[]string{"--all"}, all},
		{[]string{"--limit", "2"}, all[:2]},
		{[]string{"--label", "team=a&b=c", "--label", "odd=true"}, []string{all[1], all[3]}},
		{[]string{"--name", "job0"}, all[4:]},
		{[]string{"--waiting-for", "approval"}, all[3:4]},
		{[]string{"--submitter", third.SubmittedBy, "--since", "1h"}, all},
		{[]string{"--submitter", "ci"}, []string{}},
		{[]string{"--since", string(changed)}, all[:3]},
		{[]string{"--until", string(changed)}, all[3:]},
	} {
		assert.Equal(t, c.want, ids(list(w, c.flags...)), "%q", c.flags)
	}

	var paged []events.Status
	for status, err := range w.Client().Jobs(t.Context(), client.Filter{Limit: 2, Labels: client.Labelled("team=a&b=c")}) {
		require.NoError(t, err)
		paged = append(paged, status)
	}
	assert.Equal(t, all, ids(paged))
	_, header, _ := read(t, w, "/v1/jobs?limit=4&state=waiting")
	assert.Regexp(t, `^</v1/jobs\?cursor=\w+&limit=4&state=waiting>; rel="next"$`, header.Get("Link"))
	_, header, _ = read(t, w, "/v1/jobs?limit=5")
	assert.Empty(t, header.Get("Link"))

	for query, says := range map[string]string{
		"cursor=last": "not a cursor", "limit=-1": "whole number", "label=team": "key=value", "label=a=1&label=a=2": "once for each key",
		"since=yesterday": "2026-01-31T09:00:00Z", "waiting_for=me": "approval", "state=done": "succeeded",
	} {
		status, _, body := read(t, w, "/v1/jobs?"+query)
		assert.Equal(t, http.StatusBadRequest, status, query)
		assert.Contains(t, body, says)
	}
	assert.Contains(t, w.Run("list", "--since", "yesterday").Exits(2).Stderr, "7d")
}
