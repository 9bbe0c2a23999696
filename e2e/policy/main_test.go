// Package policy tests, through the built binary, how jobs are held to the operator's ceilings and get their inputs.
package policy

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestMain(m *testing.M) { harness.Main(m) }

var statusOf = harness.JSON[events.Status]

var try, refused = (*harness.World).TrySubmit, harness.Refused

func succeeds(t *testing.T, status events.Status) events.Status {
	t.Helper()
	require.Equal(t, events.Succeeded, status.State, status.Message)
	return status
}

// settled waits for a job of the world's tenant to end, or to wait for a person.
func settled(w *harness.World, id string) events.Status { return statusOf(w.Run("wait", id, "--json")) }

// serve returns the port of a server on loopback.
func serve(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL[strings.LastIndex(server.URL, ":")+1:]
}
