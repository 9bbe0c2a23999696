package access

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/sso/ssotest"
)

// signedIn returns a caller with a new session.
func (c caller) signedIn(t *testing.T, with events.SignIn) caller {
	t.Helper()
	session, err := c.with("").SignIn(t.Context(), with)
	require.NoError(t, err)
	return c.with(session.Secret)
}

// authorized is what a browser would bring back from an issuer.
func authorized(i *ssotest.Issuer, claims ssotest.Claims) *events.Authorization {
	a := &events.Authorization{Issuer: "corp", Verifier: strings.Repeat("v", 43), RedirectURI: "http://localhost/ui/sign-in/corp"}
	sum := sha256.Sum256([]byte(a.Verifier))
	challenge := []string{base64.RawURLEncoding.EncodeToString(sum[:])}
	a.Code = i.Code(url.Values{"client_id": {ssotest.Audience}, "redirect_uri": {a.RedirectURI}, "code_challenge": challenge, "nonce": challenge}, claims)
	return a
}

func TestSessions(t *testing.T) {
	t.Parallel()
	issuer := ssotest.Start(t)
	d := up(t, twoTenants+lax+trusting(issuer)+"dashboard: {hosts: [triplane.corp.test], session: 2h}")
	reviewer := ssotest.Claims{"sub": "ann", "team": []string{"payments", "search"}, "roles": "review"}

	t.Run("a session is its token's caller, and can make nothing that outlasts it", func(t *testing.T) {
		admin := d.holder(t, "payments", "boss", events.RoleAdmin)
		session := admin.signedIn(t, events.SignIn{Token: admin.Token})
		me := session.identity(t)
		assert.WithinDuration(t, time.Now().Add(2*time.Hour), me.ExpiresAt, 10*time.Minute)
		me.ExpiresAt = time.Time{}
		assert.Equal(t, admin.identity(t), me)

		_, err := session.in("search").WhoAmI(t.Context())
		requireRefused(t, err, events.Forbidden, "and no other")
		requireRefused(t, session.approve(t, admin.run(t, waitsForApproval)), events.Forbidden, "submitted this job")
		_, err = session.CreateToken(t.Context(), events.TokenRequest{Holder: "more", Roles: events.Roles})
		requireRefused(t, err, events.Forbidden, "a session cannot make")
		_, err = session.SignInLink(t.Context())
		requireRefused(t, err, events.Forbidden, "a session cannot make")
		_, err = session.SignIn(t.Context(), events.SignIn{Token: session.Token})
		requireRefused(t, err, events.Forbidden, "a session cannot make")
	})

	t.Run("signing out, or revoking the token, cuts its streams", func(t *testing.T) {
		for _, revoke := range []bool{false, true} {
			holder := d.holder(t, "payments", "leaver", events.RoleRead)
			link, err := holder.SignInLink(t.Context())
			require.NoError(t, err)
			session := holder.signedIn(t, events.SignIn{Link: link.Code})
			stream := session.open(t, http.MethodGet, "/v1/changes?follow=true", "")
			require.Equal(t, http.StatusOK, stream.StatusCode)
			if revoke {
				_, err = d.operator.in("payments").RevokeToken(t.Context(), holder.identity(t).Token)
			} else {
				err = session.SignOut(t.Context())
			}
			require.NoError(t, err)
			_, err = io.ReadAll(stream.Body)
			require.Error(t, err)
			require.NoError(t, stream.Body.Close())
			assert.Equal(t, http.StatusUnauthorized, session.call(t, http.MethodGet, "/v1/whoami", "").status)
		}
	})

	t.Run("only the code flow outlasts an issuer's token", func(t *testing.T) {
		soon := time.Now().Add(30 * time.Minute).Truncate(time.Second)
		claims := ssotest.Claims{"sub": "ann", "team": []string{"payments", "search"}, "roles": "review", "exp": soon.Unix()}
		assert.WithinDuration(t, soon, d.operator.signedIn(t, events.SignIn{Token: issuer.Token(claims)}).identity(t).ExpiresAt, 0)
		session := d.operator.signedIn(t, events.SignIn{OIDC: authorized(issuer, claims)})
		me := session.identity(t)
		assert.WithinDuration(t, time.Now().Add(2*time.Hour), me.ExpiresAt, 10*time.Minute)
		assert.Equal(t, events.Identity{
			Name: "oidc:corp:ann", Tenant: "payments", Tenants: []string{"payments", "search"}, Roles: []events.Role{events.RoleReview}, ExpiresAt: me.ExpiresAt,
		}, me)
		assert.Equal(t, "search", session.in("search").identity(t).Tenant)
		_, err := session.in("default").WhoAmI(t.Context())
		requireRefused(t, err, events.Forbidden, "is in no tenant but")
	})

	t.Run("a bad sign-in says why", func(t *testing.T) {
		used, stolen := authorized(issuer, reviewer), authorized(issuer, reviewer)
		d.operator.signedIn(t, events.SignIn{OIDC: used})
		stolen.Verifier += "v"
		for _, c := range []struct {
			with events.SignIn
			code events.Code
			says string
		}{
			{events.SignIn{}, events.Invalid, "give one of"},
			{events.SignIn{Token: d.operator.Token, Link: "x"}, events.Invalid, "give one of"},
			{events.SignIn{Token: " "}, events.Unauthorized, "the token is wrong"},
			{events.SignIn{Link: d.operator.Token}, events.Unauthorized, "the link was used already"},
			{events.SignIn{OIDC: &events.Authorization{Issuer: "other"}}, events.Invalid, "no issuer"},
			{events.SignIn{OIDC: used}, events.Unauthorized, "invalid_grant"},
			{events.SignIn{OIDC: stolen}, events.Unauthorized, "invalid_grant"},
			{events.SignIn{OIDC: authorized(issuer, ssotest.Claims{"nonce": "another's"})}, events.Unauthorized, "for another sign-in"},
			{events.SignIn{OIDC: authorized(issuer, ssotest.Claims{"aud": "wiki"})}, events.Unauthorized, "expected audience"},
			{events.SignIn{OIDC: authorized(issuer, nil)}, events.Forbidden, "give no role"},
		} {
			_, err := d.operator.SignIn(t.Context(), c.with)
			requireRefused(t, err, c.code, c.says)
		}
	})

	t.Run("browsers are held to the server's names and its own pages, and tokens are not", func(t *testing.T) { checkSites(t, d) })
	t.Run("reviewers are shown what they may end, and readers what changes", func(t *testing.T) { checkOverview(t, d) })

	t.Run("up prints no way in to a team's log", func(t *testing.T) {
		assert.Equal(t, "Dashboard: "+d.operator.Server+"/ui/\n", d.server.Stdout())
		assert.NotRegexp(t, `tp[sk]_`, d.server.Stderr())
	})

	t.Run("a session outlives a restart, under the config of the day", func(t *testing.T) {
		session := d.operator.signedIn(t, events.SignIn{OIDC: authorized(issuer, reviewer)})
		d.server.Stop()
		d.Configure("tenants: {search: {}}\n" + lax + trusting(issuer))
		d.start()
		me := session.at(d.operator.Server).identity(t)
		assert.Equal(t, "search", me.Tenant)
		assert.Empty(t, me.Tenants)
	})
}

func checkSites(t *testing.T, d *deployment) {
	session := d.operator.signedIn(t, events.SignIn{Token: d.operator.Token})
	signIn := `{"token": "` + d.operator.Token + `"}`
	for host, status := range map[string]int{
		"localhost:7700": 200, "[::1]:7700": 200, "Triplane.corp.test.": 200,
		"rebound.test": 403, "localhost.rebound.test": 403, "127.0.0.1.rebound.test:7700": 403,
	} {
		assert.Equal(t, status, session.call(t, http.MethodGet, "/ui/fleet", "", "Host", host).status, host)
		assert.Equal(t, status, session.call(t, http.MethodGet, "/v1/jobs", "", "Host", host).status, host)
		assert.Equal(t, status, session.call(t, http.MethodPost, "/v1/sessions", signIn, "Host", host).status, host)
		assert.Equal(t, http.StatusOK, d.operator.call(t, http.MethodGet, "/v1/jobs", "", "Host", host).status, host)
	}
	for header, status := range map[[2]string]int{
		{"Sec-Fetch-Site", "same-origin"}: 200, {"Origin", d.operator.Server}: 200,
		{"Sec-Fetch-Site", "same-site"}: 403, {"Sec-Fetch-Site", "cross-site"}: 403, {"Origin", "http://127.0.0.1:1"}: 403, {"Origin", "null"}: 403,
	} {
		assert.Equal(t, status, session.call(t, http.MethodPost, "/v1/jobs", endsAtOnce, header[:]...).status, header)
		assert.Equal(t, status, session.call(t, http.MethodPost, "/v1/sessions", signIn, header[:]...).status, header)
		assert.Equal(t, http.StatusOK, d.operator.call(t, http.MethodPost, "/v1/jobs", endsAtOnce, header[:]...).status, header)
	}
	answer := session.call(t, http.MethodPost, "/v1/sessions", signIn)
	assert.Equal(t, "default-src 'none'; frame-ancestors 'none'; sandbox", answer.header.Get("Content-Security-Policy"))
	assert.Equal(t, "no-store", answer.header.Get("Cache-Control"))
	assert.Empty(t, answer.header.Get("Set-Cookie"))
}

func checkOverview(t *testing.T, d *deployment) {
	ci, ann := d.holder(t, "search", "ci", events.RoleSubmit), d.holder(t, "search", "ann", events.RoleSubmit, events.RoleReview)
	ctx, cancel := context.WithTimeout(t.Context(), d.Patience)
	defer cancel()
	// Reviews are in the order of their statuses, each of which is stored a moment after a caller can see it.
	run := func(c caller, yaml string) events.Status {
		job := c.run(t, yaml)
		d.Eventually("the list has caught up with "+job.ID, func() bool {
			listed, err := c.List(ctx, client.Filter{Search: job.ID})
			require.NoError(t, err)
			return len(listed) > 0 && listed[0].Revision >= job.Revision
		})
		return job
	}
	var first, own, second events.Status
	for change, err := range ann.Changes(ctx) {
		require.NoError(t, err)
		if change.Status == nil {
			d.holder(t, "payments", "ci", events.RoleSubmit).run(t, waitsForApproval)
			first, own, second = run(ci, "name: first\n"+waitsForApproval), run(ann, waitsForApproval), run(ci, waitsAfterItsCheck)
			continue
		}
		require.Equal(t, "search", change.Status.Tenant)
		if change.Status.ID == second.ID && change.Status.Revision == second.Revision {
			break
		}
	}
	requireReviews := func(c caller, limit int, want ...events.Status) {
		t.Helper()
		got, err := c.Reviews(ctx, limit)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	requireReviews(ann, 0, first, second)
	requireReviews(ann, 1, first)
	requireReviews(d.operator.in("search"), 0, first, own, second)
	require.NoError(t, ann.approve(t, second))
	require.NotNil(t, ci.settled(t, second.ID).QueuedMS)
	require.Nil(t, first.QueuedMS)
	requireReviews(ann, 0, first)

	d.Eventually("the job that ended is counted", func() bool {
		o, err := ann.Overview(ctx, time.Hour)
		require.NoError(t, err)
		return o.Waiting == 2 && o.Ended.Succeeded == 1 && o.Ended.Queueing != nil
	})
	_, err := ann.Overview(ctx, 25*time.Hour)
	requireRefused(t, err, events.Invalid, "from 1m to 24h")
	found, err := ann.List(ctx, client.Filter{Search: "FIRS token:ci"})
	require.NoError(t, err)
	assert.Equal(t, []events.Status{first}, found)
}
