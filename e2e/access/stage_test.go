package access

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/sso/ssotest"
)

const (
	waitsAfterItsCheck = `
agent_compute_contract: {evidence_plane: {promote_if: [reviewer_approves]}}
steps: [{run: "true"}]
checks: [{name: unit, run: "true"}]`
	waitsForResolution = "steps: [{run: 'true'}]\npromote: {action: unheard}"
)

// unheardAction is the config of an action whose receiver hangs up, so that its outcome is unknown.
func unheardAction(t *testing.T) string {
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	t.Cleanup(receiver.Close)
	return fmt.Sprintf("actions: {unheard: {http: {url: %q, body: inputs}}}\n", receiver.URL)
}

func trusting(i *ssotest.Issuer) string {
	return fmt.Sprintf("oidc: [{name: corp, issuer: %q, audience: %s, ca_file: %q, tenant_claim: team, roles_claim: roles}]\n", i.URL, ssotest.Audience, i.CAFile)
}

// stage is a deployment with something for each route to act on, all of it submitted by ci.
type stage struct {
	*deployment
	issuer *ssotest.Issuer
	ci     caller
	done   events.Status
}

func setStage(t *testing.T) *stage {
	s := &stage{issuer: ssotest.Start(t)}
	s.deployment = up(t, twoTenants+lax+trusting(s.issuer)+unheardAction(t))
	s.ci = s.holder(t, "payments", "ci", events.RoleSubmit)
	s.done = s.ci.run(t, `
labels: {team: payments}
steps: [{name: greet, run: 'echo hello | tee greeting; echo {} >$TRIPLANE_OUTPUT'}]
checks: [{run: test -f greeting}]
artifacts: [greeting]`)
	require.Equal(t, events.Succeeded, s.done.State, s.done.Message)
	return s
}

// target is a job, a token or whatever else a path names.
type target struct{ id, digest string }

func (on target) fill(text string) string {
	return strings.NewReplacer(
		"{id}", on.id, "{token}", on.id, "{letter}", on.id, "{digest}", on.digest,
		"{step}", "greet", "{stream}", "stdout", "{file}", "logs/greet.stdout",
	).Replace(text)
}

func (s *stage) prepare(t *testing.T, r row) target {
	if r.target == nil {
		return target{}
	}
	return r.target(s, t)
}

func (s *stage) finished(*testing.T) target { return target{id: s.done.ID} }

func waiting(job string) func(*stage, *testing.T) target {
	return func(s *stage, t *testing.T) target {
		status := s.ci.run(t, job)
		require.Equal(t, events.Waiting, status.State, status.Message)
		return target{status.ID, status.EvidenceDigest}
	}
}

func (s *stage) token(t *testing.T) target {
	return target{id: s.holder(t, "payments", "spare", events.RoleRead).identity(t).Token}
}

func (s *stage) deadLetter(t *testing.T) target {
	b, err := bus.Connect(t.Context(), zerolog.Nop(), s.noted("nats.url"), nats.Token(s.noted("nats.token")))
	require.NoError(t, err)
	defer b.Close()
	number, err := bus.Publish(t.Context(), b, "triplane.dead.letter", events.DeadLetter{Subject: "triplane.inbox.nobody", Error: "unreadable", Data: []byte("?")})
	require.NoError(t, err)
	return target{id: strconv.FormatUint(number, 10)}
}
