package openjob

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

// The job is never in the state that a request asks for. Like an earlier release, the server knows no other filter.
func TestAJobIsListedAlthoughItsStateKeepsChanging(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		jobs := []events.Status{}
		if query := r.URL.Query(); r.URL.Path == "/v1/jobs" && !query.Has("state") {
			assert.Equal(t, "true", query.Get("open"))
			jobs = []events.Status{
				{ID: "moving", State: events.Queued, Open: &events.OpenStatus{}},
				{ID: "closed", State: events.Running, Open: &events.OpenStatus{Closed: true}},
				{ID: "ended", State: events.Cancelled, Open: &events.OpenStatus{}},
				{ID: "batch", State: events.Running},
			}
		}
		w.Header().Set("Content-Type", "application/json")
		assert.NoError(t, json.NewEncoder(w).Encode(jobs))
	}))
	defer server.Close()
	rows, err := List(t.Context(), &client.Client{Server: server.URL})
	require.NoError(t, err)
	assert.Equal(t, []Row{{Job: "moving", State: "starting"}}, rows)
}
