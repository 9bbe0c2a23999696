//go:build tools

package compose

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/internal/roots"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// callers returns a client of one tenant for each intake. They go past the door, which would choose for them.
func (s *stack) callers(t *testing.T, tenant string) []*client.Client {
	token, err := s.operator(t, tenant).CreateToken(t.Context(), events.TokenRequest{Holder: "caller", Roles: []events.Role{events.RoleSubmit}})
	require.NoError(t, err)
	config, err := roots.TLS(s.path("ca.pem"))
	require.NoError(t, err)
	config.ServerName = "localhost"
	transport := &http.Transport{TLSClientConfig: config}
	t.Cleanup(transport.CloseIdleConnections)

	var callers []*client.Client
	for _, c := range s.containers(t, "intake") {
		callers = append(callers, &client.Client{Server: "https://" + c.address() + ":7700", Token: token.Secret, HTTP: &http.Client{Transport: transport}})
	}
	require.Len(t, callers, scaled["intake"])
	return callers
}

func checkOneKey(t *testing.T, s *stack) {
	var job contract.Job
	require.NoError(t, json.Unmarshal([]byte(`{"idempotency_key": "once", "steps": [{"run": "true"}]}`), &job))
	callers := s.callers(t, "payments")
	answers := make([]events.Status, len(callers))
	var submissions errgroup.Group
	for i, caller := range callers {
		submissions.Go(func() (err error) {
			answers[i], err = caller.Submit(t.Context(), job)
			return err
		})
	}
	require.NoError(t, submissions.Wait())
	assert.Equal(t, answers[0].ID, answers[1].ID)

	status, err := callers[0].Wait(t.Context(), answers[0].ID)
	require.NoError(t, err)
	assert.Equal(t, events.Succeeded, status.State, status.Message)
	jobs, err := callers[0].List(t.Context(), client.Filter{})
	require.NoError(t, err)
	assert.Len(t, jobs, 1)
}

// checkTenants takes a finished job of the tenant default.
func checkTenants(t *testing.T, s *stack, id string) {
	read := func(caller *client.Client) []error {
		_, status := caller.Status(t.Context(), id)
		_, history := caller.History(t.Context(), id)
		return []error{status, history, caller.Export(t.Context(), id, t.TempDir()+"/evidence")}
	}
	for _, owner := range s.callers(t, "default") {
		assert.Equal(t, []error{nil, nil, nil}, read(owner))
	}
	for _, stranger := range s.callers(t, "payments") {
		for _, err := range read(stranger) {
			var refusal *events.Error
			require.ErrorAs(t, err, &refusal)
			assert.Equal(t, events.NotFound, refusal.Code)
		}
	}
}
