package access

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
)

// keep makes a sandbox that the holder named submit owns.
func (s *stage) keep(t *testing.T) *events.Snapshot {
	status := s.holder(t, "payments", "submit", events.RoleSubmit).run(t, "namespace: "+events.NewID()+`
agent_compute_contract: {execution_plane: {persistent: true}}
steps: [{run: "true"}]`)
	require.Equal(t, events.Succeeded, status.State, status.Message)
	return status.Sandbox.Left
}

func (s *stage) sandbox(t *testing.T) target  { return target{id: s.keep(t).Sandbox} }
func (s *stage) snapshot(t *testing.T) target { return target{id: s.keep(t).ID} }

func (s *stage) checkOwners(t *testing.T, reader caller) {
	theirs := s.keep(t)
	for _, path := range []string{"/v1/sandboxes/" + theirs.Sandbox, "/v1/snapshots/" + theirs.ID} {
		assert.Equal(t, events.Forbidden, problemIn(t, s.ci.call(t, http.MethodDelete, path, "")).Code, path)
	}
	assert.Contains(t, reader.call(t, http.MethodGet, "/v1/snapshots", "").body, theirs.ID)
}

func (s *stage) checkAuthors(t *testing.T) {
	const job = "namespace: relay\nagent_compute_contract: {execution_plane: {persistent: true}%s}\nsteps: [{run: %s}]"
	author := s.holder(t, "payments", "author", events.RoleSubmit, events.RoleReview)
	require.Equal(t, events.Succeeded, author.run(t, fmt.Sprintf(job, "", "touch work")).State)
	require.Equal(t, events.Succeeded, s.ci.run(t, fmt.Sprintf(job, "", "touch more")).State)
	last := s.ci.run(t, fmt.Sprintf(job, ", evidence_plane: {promote_if: [reviewer_approves]}", "ls"))
	requireRefused(t, author.approve(t, last), events.Forbidden, "cannot approve")
	require.NoError(t, s.holder(t, "payments", "onlooker", events.RoleReview).approve(t, last))
}
