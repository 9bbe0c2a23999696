package access

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/sso/ssotest"
)

// Who may call a route. These are written out, and not taken from the server, so that the two can disagree.
var (
	operator   = []string{"operator"}
	admins     = []string{"operator", "admin"}
	submitters = []string{"operator", "admin", "submit"}
	reviewers  = []string{"operator", "admin", "review", "review by OIDC"}
	readers    = []string{"operator", "admin", "review", "review by OIDC", "submit", "read"}
	strangers  = []string{"no token", "a wrong token", "a revoked token", "another audience"}
	everybody  = slices.Concat(readers, strangers)
)

// row is how to call one route.
type row struct {
	who []string
	// target returns something of the tenant payments for the path's first parameter, on which the call succeeds.
	target func(*stage, *testing.T) target
	// body has {digest} for the target's evidence.
	body  string
	query string
}

var rows = map[string]row{
	"GET /healthz":         {who: everybody},
	"GET /readyz":          {who: everybody},
	"GET /v1/openapi.json": {who: everybody},

	"GET /v1/issuers":             {who: everybody},
	"POST /v1/sessions":           {who: everybody, target: (*stage).link, body: `{"link": "{id}"}`},
	"POST /v1/links":              {who: readers},
	"DELETE /v1/sessions/current": {who: readers},
	"GET /v1/changes":             {who: readers, query: "?after=0"},
	"GET /v1/overview":            {who: readers},
	"GET /v1/reviews":             {who: reviewers},

	"GET /v1/whoami":                         {who: readers},
	"GET /v1/key":                            {who: readers},
	"GET /v1/contracts":                      {who: readers},
	"GET /v1/executors":                      {who: readers},
	"GET /v1/images":                         {who: readers},
	"GET /v1/jobs":                           {who: readers},
	"GET /v1/jobs/{id}/pull":                 {who: readers, target: (*stage).finished},
	"GET /v1/jobs/{id}":                      {who: readers, target: (*stage).finished},
	"GET /v1/jobs/{id}/choices":              {who: readers, target: (*stage).finished},
	"GET /v1/jobs/{id}/watch":                {who: readers, target: (*stage).finished},
	"GET /v1/jobs/{id}/events":               {who: readers, target: (*stage).finished},
	"GET /v1/jobs/{id}/logs/{step}/{stream}": {who: readers, target: (*stage).finished},
	"GET /v1/comparison":                     {who: readers, target: (*stage).finished, query: "?job={id}&job={id}"},
	"GET /v1/jobs/{id}/summary":              {who: readers, target: (*stage).finished},
	"GET /v1/jobs/{id}/evidence":             {who: readers, target: (*stage).finished},
	"GET /v1/jobs/{id}/evidence/{file}":      {who: readers, target: (*stage).finished},

	"POST /v1/blobs":            {who: submitters, body: "some bytes"},
	"POST /v1/jobs":             {who: submitters, body: `{"steps": [{"sleep": "1ms"}]}`},
	"POST /v1/jobs/{id}/retry":  {who: submitters, target: (*stage).finished},
	"POST /v1/jobs/{id}/cancel": {who: submitters, target: waiting(waitsForApproval)},
	"POST /v1/jobs/{id}/signal": {who: submitters, target: waiting("steps: [{approval: look}, {wait_for: go}]"), body: `{"name": "go"}`},

	"GET /v1/jobs/{id}/commands":                  {who: readers, target: (*stage).openJob},
	"GET /v1/jobs/{id}/commands/{number}":         {who: readers, target: (*stage).openJob},
	"GET /v1/jobs/{id}/commands/{number}/output":  {who: readers, target: (*stage).openJob},
	"POST /v1/jobs/{id}/commands":                 {who: submitters, target: (*stage).openJob, body: `{"run": "true"}`},
	"POST /v1/jobs/{id}/commands/{number}/input":  {who: submitters, target: (*stage).openJob}, // only its sender gives a command bytes
	"POST /v1/jobs/{id}/commands/{number}/signal": {who: submitters, target: (*stage).openJob, body: `{"name": "CONT"}`},
	"POST /v1/jobs/{id}/commands/{number}/resize": {who: submitters, target: (*stage).openJob, body: `{"rows": 30, "columns": 90}`},
	"PUT /v1/jobs/{id}/files":                     {who: submitters, target: (*stage).openJob, query: "?path=notes", body: "some bytes"},
	"GET /v1/jobs/{id}/files":                     {who: submitters, target: (*stage).openJob, query: "?path=/etc/passwd"},
	"POST /v1/jobs/{id}/network":                  {who: submitters, target: (*stage).openJob, body: `{"narrow": "deny_all"}`},
	"POST /v1/jobs/{id}/stop":                     {who: submitters, target: (*stage).ownOpenJob},
	"POST /v1/jobs/{id}/close":                    {who: submitters, target: (*stage).ownOpenJob},

	"POST /v1/jobs/{id}/approve": {who: reviewers, target: waiting(waitsForApproval), body: `{"digest": "{digest}"}`},
	"POST /v1/jobs/{id}/reject":  {who: reviewers, target: waiting(waitsForApproval)},
	"POST /v1/jobs/{id}/rerun":   {who: reviewers, target: waiting(waitsAfterItsCheck), body: `{"check": "unit"}`},
	"POST /v1/jobs/{id}/resolve": {who: reviewers, target: waiting(waitsForResolution), body: `{"done": true}`},

	"GET /v1/tokens":            {who: admins},
	"POST /v1/tokens":           {who: admins, body: `{"holder": "another", "roles": ["read"], "expires_in": "1h"}`},
	"DELETE /v1/tokens/{token}": {who: admins, target: (*stage).token},

	"POST /v1/images/pull":      {who: submitters, body: `{"reference": "` + commonImage + `"}`},
	"POST /v1/images":           {who: []string{"admin", "operator"}, body: `{"reference": "another:1", "digest": "` + tinyImage + `"}`}, // an admin cannot replace the operator's
	"DELETE /v1/images/{image}": {who: admins, target: (*stage).image},
	"POST /v1/images/prune":     {who: admins},

	"POST /v1/sandboxes":              {who: submitters, body: `{"steps": [{"approval": "look"}, {"open": true}]}`},
	"GET /v1/sandboxes":               {who: readers},
	"GET /v1/sandboxes/{key}":         {who: readers, target: (*stage).sandbox},
	"DELETE /v1/sandboxes/{key}":      {who: submitters, target: (*stage).sandbox},
	"GET /v1/snapshots":               {who: readers},
	"DELETE /v1/snapshots/{snapshot}": {who: submitters, target: (*stage).snapshot},

	"GET /v1/drives":           {who: readers},
	"POST /v1/drives":          {who: submitters, body: `{"name": "common", "size": "1MiB"}`},
	"DELETE /v1/drives/{name}": {who: submitters, target: (*stage).drive},

	"GET /v1/holds":              {who: admins},
	"GET /v1/jobs/{id}/holds":    {who: admins, target: (*stage).held},
	"POST /v1/jobs/{id}/hold":    {who: admins, target: (*stage).unheld, body: `{"reason": "an audit"}`},
	"POST /v1/jobs/{id}/release": {who: admins, target: (*stage).held},

	"POST /v1/executors/{name}/drain":       {who: operator, target: (*stage).executor},
	"POST /v1/executors/{name}/resume":      {who: operator, target: (*stage).executor},
	"GET /v1/dead-letters":                  {who: operator},
	"POST /v1/dead-letters/{letter}/replay": {who: operator, target: (*stage).deadLetter},
}

func (r row) call(t *testing.T, c caller, pattern string, on target) answer {
	t.Helper()
	method, path, _ := strings.Cut(pattern, " ")
	return c.call(t, method, on.fill(path+r.query), on.fill(r.body))
}

func TestEveryRouteAsEveryCaller(t *testing.T) {
	t.Parallel()
	s := setStage(t)
	api := describe(t, s.operator)
	require.ElementsMatch(t, slices.Collect(maps.Keys(api.routes)), slices.Collect(maps.Keys(rows)), "each route has a row")

	revoked := s.holder(t, "payments", "gone", events.RoleAdmin)
	_, err := revoked.RevokeToken(t.Context(), revoked.identity(t).Token)
	require.NoError(t, err)
	callers := map[string]caller{
		"operator":         s.operator.in("payments"),
		"review by OIDC":   s.operator.with(s.issuer.Token(ssotest.Claims{"team": "payments", "roles": "review"})),
		"another audience": s.operator.with(s.issuer.Token(ssotest.Claims{"team": "payments", "roles": "admin", "aud": "wiki"})),
		"no token":         s.operator.with(""),
		"a wrong token":    s.operator.with(s.ci.Token + "a"),
		"a revoked token":  revoked,
	}
	outsiders := map[string]caller{"review by OIDC": s.operator.with(s.issuer.Token(ssotest.Claims{"team": "search", "roles": "review"}))}
	for _, role := range events.Roles {
		callers[string(role)] = s.holder(t, "payments", string(role), role)
		outsiders[string(role)] = s.holder(t, "search", string(role), role)
	}
	require.ElementsMatch(t, everybody, slices.Collect(maps.Keys(callers)))

	for _, pattern := range slices.Sorted(maps.Keys(rows)) {
		t.Run(pattern, func(t *testing.T) {
			r := rows[pattern]
			call := func(c caller, on target) answer {
				a := r.call(t, c, pattern, on)
				assert.NoError(t, api.check(t, pattern, a), a)
				return a
			}
			// Those who are refused come first, so the same target then shows that they changed nothing.
			on := s.prepare(t, r)
			for name, c := range callers {
				switch {
				case slices.Contains(r.who, name):
				case slices.Contains(strangers, name):
					assert.Equal(t, http.StatusUnauthorized, call(c, on).status, name)
				default:
					assert.Equal(t, http.StatusForbidden, call(c, on).status, name)
				}
			}
			for role, outsider := range outsiders {
				s.checkOutsider(t, r, role, on, func(tenant string, on target) answer { return call(outsider.in(tenant), on) })
			}
			for i, name := range r.who {
				if i > 0 {
					on = s.prepare(t, r)
				}
				a := call(callers[name], on)
				assert.Less(t, a.status, 300, "%s: %s", name, a)
			}
		})
	}

	t.Run("the other forms of an answer are described", func(t *testing.T) { s.checkOtherForms(t, api) })
	t.Run("the description can fail an answer", func(t *testing.T) { s.checkStrictness(t, api) })
	t.Run("what is no route is a problem too", func(t *testing.T) { s.checkNonRoutes(t, api) })
	t.Run("a blob is its tenant's alone", func(t *testing.T) { s.checkUploads(t, outsiders["admin"]) })
	t.Run("an image is its tenant's alone", func(t *testing.T) { s.checkImages(t, callers["admin"], outsiders["admin"]) })
	t.Run("only an owner or an admin removes what is kept", func(t *testing.T) { s.checkOwners(t, callers["read"]) })
	t.Run("nobody approves a sandbox that they worked in", s.checkAuthors)
	t.Run("a refusal quotes only so much", func(t *testing.T) {
		for _, path := range []string{"/v1/jobs/", "/v1/jobs?state=", "/v1/nothing/"} {
			a := s.ci.call(t, http.MethodGet, path+strings.Repeat("a", 20<<10), "")
			assert.Less(t, len(problemIn(t, a).Message), 2<<10, path)
		}
	})
	t.Run("a token cannot last no time", func(t *testing.T) {
		a := callers["admin"].call(t, http.MethodPost, "/v1/tokens", `{"holder": "brief", "roles": ["read"], "expires_in": "0s"}`)
		assert.Contains(t, problemIn(t, a).Message, "expires_in must be more than zero")
	})
	t.Run("parameters have types", func(t *testing.T) {
		parameters := api.routes["GET /v1/jobs"].Operation.Parameters
		for name, kind := range map[string]string{"limit": "integer", "label": "array", "name": "string"} {
			assert.True(t, parameters.GetByInAndName("query", name).Schema.Value.Type.Is(kind), name)
		}
	})
	t.Run("keys and request ids are apart", func(t *testing.T) { s.checkKeys(t, callers["submit"], outsiders["admin"]) })
}

// checkOutsider has one of search call a route, in their own tenant and in that of the target.
func (s *stage) checkOutsider(t *testing.T, r row, role string, on target, call func(tenant string, on target) answer) {
	if slices.Equal(r.who, everybody) {
		return
	}
	assert.Equal(t, http.StatusForbidden, call("payments", on).status, "%s, by naming the tenant", role)
	a := call("", on)
	switch {
	case !slices.Contains(r.who, role):
		assert.Equal(t, http.StatusForbidden, a.status, "%s: %s", role, a)
	case r.target == nil:
		assert.Less(t, a.status, 300, "%s: %s", role, a)
		assert.NotContains(t, a.body, "payments")
		assert.NotContains(t, a.body, s.finished(t).id)
	default:
		assert.Equal(t, http.StatusNotFound, a.status, "%s: %s", role, a)
	}
	if r.target != nil {
		absent := target{id: events.NewID(), digest: on.digest}
		assert.Equal(t, strings.ReplaceAll(call("", absent).body, absent.id, on.id), a.body, "%s: as if it did not exist", role)
	}
}

func (s *stage) checkUploads(t *testing.T, outsider caller) {
	// A job that waits still has its checkpoint.
	log, err := s.ci.History(t.Context(), waiting("steps: [{run: 'echo private | tee notes'}, {approval: look}]")(s, t).id)
	require.NoError(t, err)
	ran := slices.IndexFunc(log, func(e events.Entry) bool { return e.Run != nil })
	require.NotEqual(t, -1, ran)
	run := log[ran].Run

	for _, input := range []string{`"files": {"in": {"blob": %q}}`, `"source": {"archive": %q}`} {
		submit := func(c caller, digest string) answer {
			return c.call(t, http.MethodPost, "/v1/jobs", fmt.Sprintf(`{`+input+`, "steps": [{"run": "true"}]}`, digest))
		}
		content := "the ledger for " + input // no round may find what another uploaded
		digest := events.BlobOf([]byte(content)).Digest
		require.Contains(t, submit(s.ci, digest).body, "was not uploaded")
		absent := submit(outsider, digest)
		require.Contains(t, absent.body, "was not uploaded")
		_, err := s.ci.Upload(t.Context(), strings.NewReader(content))
		require.NoError(t, err)
		require.Equal(t, http.StatusOK, submit(s.ci, digest).status)

		for kind, theirs := range map[string]string{"upload": digest, "checkpoint": run.Checkpoint.Digest, "log": run.Stdout.Blob.Digest} {
			require.NotEmpty(t, theirs, kind)
			assert.Equal(t, strings.ReplaceAll(absent.body, digest, theirs), submit(outsider, theirs).body, "%s: as if it did not exist", kind)
		}
	}
}

func (s *stage) checkKeys(t *testing.T, colleague, outsider caller) {
	const keyed = "idempotency_key: nightly\n"
	ours := s.ci.submit(t, keyed+waitsForSignal)
	assert.Equal(t, ours.ID, colleague.submit(t, keyed+waitsForSignal).ID, "a key is the whole tenant's")
	assert.NotEqual(t, ours.ID, outsider.submit(t, keyed+endsAtOnce).ID)

	send := func(c caller, path, body string) (status events.Status) {
		a := c.call(t, http.MethodPost, path, body, events.RequestIDHeader, "1")
		require.Equal(t, http.StatusOK, a.status, a)
		require.NoError(t, json.Unmarshal([]byte(a.body), &status))
		return status
	}
	first := send(s.ci, "/v1/jobs", waitsForSignal)
	assert.Equal(t, first.ID, send(s.ci, "/v1/jobs", waitsForSignal).ID)
	assert.NotEqual(t, first.ID, send(colleague, "/v1/jobs", waitsForSignal).ID)
	assert.NotEqual(t, first.ID, send(outsider, "/v1/jobs", waitsForSignal).ID)

	cancel := "/v1/jobs/" + first.ID + "/cancel"
	assert.Equal(t, events.Conflict, problemIn(t, s.ci.call(t, http.MethodPost, cancel, "", events.RequestIDHeader, "1")).Code)
	require.Equal(t, events.ReasonCancelled, send(colleague, cancel, "").Reason)
}

func (s *stage) checkOtherForms(t *testing.T, api description) {
	for pattern, a := range map[string]answer{
		"GET /v1/jobs":             s.ci.call(t, http.MethodGet, "/v1/jobs?limit=1", ""),
		"GET /v1/jobs/{id}/events": s.ci.call(t, http.MethodGet, "/v1/jobs/"+s.done.ID+"/events", "", "Accept", "text/event-stream"),
	} {
		require.Equal(t, http.StatusOK, a.status, a)
		require.NoError(t, api.check(t, pattern, a))
	}
	jobs, err := s.ci.List(t.Context(), client.Filter{Limit: 1000})
	require.NoError(t, err)
	// The logs of all the jobs that have ended hold most kinds of entry.
	var logs answer
	for _, job := range slices.DeleteFunc(jobs, func(job events.Status) bool { return !job.State.Final() }) {
		a := s.ci.call(t, http.MethodGet, "/v1/jobs/"+job.ID+"/events?follow=true", "")
		logs = answer{a.status, a.header, logs.body + a.body}
	}
	require.NoError(t, api.check(t, "GET /v1/jobs/{id}/events", logs))
	logs.body += `{"revision": "last"}`
	require.Error(t, api.check(t, "GET /v1/jobs/{id}/events", logs))
}

func (s *stage) checkStrictness(t *testing.T, api description) {
	const pattern = "GET /v1/jobs/{id}"
	good := rows[pattern].call(t, s.ci, pattern, s.finished(t))
	for old, changed := range map[string]string{`"id":`: `"extra":1,"id":`, `"revision":`: `"rev":`, `"succeeded"`: `"won"`, `"exit_code":0`: `"exit_code":"0"`} {
		bad := good
		bad.body = strings.Replace(good.body, old, changed, 1)
		require.Error(t, api.check(t, pattern, bad), changed)
	}
}

func (s *stage) checkNonRoutes(t *testing.T, api description) {
	for _, c := range []struct {
		method, path string
		code         events.Code
		allow        string
	}{
		{http.MethodGet, "/v1/nothing", events.NotFound, ""},
		{http.MethodPut, "/v1/jobs", events.MethodNotAllowed, "GET, HEAD, POST"},
		{http.MethodGet, "/v1/jobs/x/cancel", events.MethodNotAllowed, "POST"},
	} {
		a := s.ci.call(t, c.method, c.path, "")
		require.NoError(t, api.check(t, "GET /v1/jobs", a))
		assert.Equal(t, c.code, problemIn(t, a).Code)
		assert.Equal(t, c.allow, a.header.Get("Allow"))
	}
}

func problemIn(t *testing.T, a answer) (problem events.Problem) {
	t.Helper()
	require.Equal(t, "application/problem+json", a.header.Get("Content-Type"), a)
	require.NoError(t, json.Unmarshal([]byte(a.body), &problem))
	require.Equal(t, a.status, problem.Status)
	return problem
}
