package access

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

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
	return fmt.Sprintf("oidc: [{name: corp, issuer: %q, audience: %s, ca_file: %q, sign_in: {}, tenant_claim: team, roles_claim: roles}]\n", i.URL, ssotest.Audience, i.CAFile)
}

// stage is a deployment with something for each route to act on, all of it submitted by ci.
type stage struct {
	*deployment
	issuer    *ssotest.Issuer
	ci, admin caller
	done      events.Status
	open      target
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
	s.importCommonImage(t)
	s.held(t) // so that the list of holds has something to keep from other tenants
	return s
}

// target is a job, a token or whatever else a path names.
type target struct{ id, digest string }

func (on target) fill(text string) string {
	return strings.NewReplacer(
		"{id}", on.id, "{token}", on.id, "{letter}", on.id, "{name}", on.id, "{image}", on.id, "{key}", on.id, "{snapshot}", on.id, "{digest}", on.digest,
		"{number}", "1", "{step}", "greet", "{stream}", "stdout", "{file}", "logs/greet.stdout",
	).Replace(text)
}

func (s *stage) prepare(t *testing.T, r row) target {
	if r.target == nil {
		return target{}
	}
	return r.target(s, t)
}

func (s *stage) finished(*testing.T) target { return target{id: s.done.ID} }

// held and unheld give the finished job, which may have been so already.
func (s *stage) held(t *testing.T) target   { return s.custody(t, "hold") }
func (s *stage) unheld(t *testing.T) target { return s.custody(t, "release") }

func (s *stage) custody(t *testing.T, verb string) target {
	a := s.operator.in("payments").call(t, http.MethodPost, "/v1/jobs/"+s.done.ID+"/"+verb, `{"reason": "an audit"}`)
	require.Contains(t, []int{http.StatusOK, http.StatusConflict}, a.status, a)
	return s.finished(t)
}

// executor gives the only one, which takes jobs again afterwards.
func (s *stage) executor(t *testing.T) target {
	all, err := s.operator.Executors(t.Context())
	require.NoError(t, err)
	require.Len(t, all, 1)
	t.Cleanup(func() {
		_, err := s.operator.Resume(context.WithoutCancel(t.Context()), all[0].Name)
		require.NoError(t, err)
	})
	return target{id: all[0].Name}
}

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

func (s *stage) link(t *testing.T) target {
	link, err := s.ci.SignInLink(t.Context())
	require.NoError(t, err)
	return target{id: link.Code}
}

func (s *stage) deadLetter(t *testing.T) target {
	b := s.Bus()
	number, err := bus.Publish(t.Context(), b, "triplane.dead.letter", events.DeadLetter{Subject: "triplane.inbox.nobody", Error: "unreadable", Data: []byte("?")})
	require.NoError(t, err)
	return target{id: strconv.FormatUint(number, 10)}
}
