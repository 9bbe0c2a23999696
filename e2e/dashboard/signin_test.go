//go:build tools

package dashboard

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/sso/ssotest"
)

const (
	needsApproval = "steps: [{approval: look}]"
	openPolicy    = `policy: {version: v1, ceilings: {all: {tenants: ["*"]}}}` + "\n"
	// theSession is an expression for the secret that a page keeps.
	theSession = "localStorage.getItem('triplane.session')"
)

func TestToolTheLocalUserSignsInByALink(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	id := w.RunJob("name: mine\n" + needsApproval).ID

	// The background server has no port until it is asked for one, and then stays for as long as the command.
	command := w.Start("dashboard", id)
	command.Await("Ctrl-C")
	w.Eventually("the link is printed", func() bool { return strings.HasSuffix(command.Stdout(), "\n") })
	link := strings.TrimSpace(command.Stdout())
	b := newTab(t)
	b.open(link)
	b.await("#account-button")
	page := eval[string](b, "location.href")
	assert.Regexp(t, `^http://127\.0\.0\.1:\d+/ui/jobs/`+id+`$`, page, "the address keeps no secret")
	b.click("nav a", "Jobs")
	b.awaitText("#reviews", "mine")
	command.Signal(os.Interrupt)
	command.Wait().OK()

	// `up` takes the same port, so the open page says that it is out of date, and then goes on.
	b.awaitText("#toasts", "does not answer")
	server := w.Up()
	w.Submit("name: later\n" + needsApproval)
	b.awaitText("#reviews", "later")
	b.awaitGone("#toasts .notice")

	other := newTab(t)
	other.open(link)
	other.awaitText("[role=alert]", "The link was used already")
	printed, ok := strings.CutPrefix(strings.TrimSpace(server.Stdout()), "Dashboard: ")
	require.True(t, ok, server.Stdout())
	other.open(printed)
	other.awaitText("#reviews", "mine")
}

func TestToolATeamSignsIn(t *testing.T) {
	t.Parallel()
	issuer := ssotest.Start(t)
	issuer.ClientSecret = "the-client-secret"
	w := harness.New(t)
	w.Write("secret", issuer.ClientSecret)
	w.Configure(openPolicy + fmt.Sprintf(`tenants: {payments: {}, search: {}}
credentials: {client: {from_file: secret}}
oidc:
  - {name: corp, issuer: %q, audience: api, ca_file: %q, tenant_claim: team, roles_claim: roles, sign_in: {client_id: pages, credential: client}}`, issuer.URL, issuer.CAFile))
	s := serve(w)

	t.Run("with a token, until they sign out", func(t *testing.T) {
		token := s.token(t, "ann", events.RoleReview)
		b := newTab(t)
		b.open(s.url + "/")
		b.awaitText("button", "Continue with corp")
		b.look("sign-in")
		b.write("#token", token+"a"+enter)
		b.awaitText("[role=alert]", "The token is wrong")
		b.write("#token", token+enter)
		b.click("#account-button", "token:ann")
		assert.NotContains(t, eval[string](b, "JSON.stringify([localStorage, sessionStorage, document.cookie])"), token)
		b.look("account")

		b.choose("[aria-label=Theme]", "dark")
		b.open(s.url + "/ui/nothing")
		b.awaitText("h1", "There is no such page")
		assert.Equal(t, "dark", eval[string](b, "getComputedStyle(document.documentElement).colorScheme"))

		session := eval[string](b, theSession)
		b.click("#account-button", "")
		b.click("button", "Sign out")
		b.await("#token")
		assert.False(t, eval[bool](b, "Boolean("+theSession+")"))
		b.until("fetch('/v1/whoami', {headers: {Authorization: " + quote("Bearer "+session) + "}}).then(r => window.said = r.status) && window.said === 401")
	})

	t.Run("until their token is revoked", func(t *testing.T) {
		token := s.token(t, "bob", events.RoleRead)
		b := s.signIn(t, token, "/ui/")
		b.awaitText("#jobs", "No jobs yet")
		b.look("jobs-none")
		_, err := s.operator.RevokeToken(t.Context(), strings.Split(token, "_")[2])
		require.NoError(t, err)
		b.awaitText("[role=alert]", "The token was revoked")
		b.await("#token")
	})

	t.Run("with OIDC, back to the page that they asked for", func(t *testing.T) {
		b := newTab(t)
		b.open(s.url + "/ui/sign-in/corp?code=planted&state=guessed")
		b.awaitText("[role=alert]", "did not begin in this tab")

		b.open(s.url + "/ui/?state=waiting")
		b.click("button", "Continue with corp")
		b.awaitText("[role=alert]", "did not sign you in: access_denied")

		issuer.Admit(ssotest.Claims{"sub": "cy", "team": []string{"payments", "search"}, "roles": "review"})
		b.click("button", "Continue with corp")
		b.awaitText("#account-button", "oidc:corp:cy · payments")
		assert.Equal(t, s.url+"/ui/?state=waiting", eval[string](b, "location.href"))

		enqueue(t, &client.Client{Server: s.url, Token: s.operator.Token, Tenant: "search"}, "name: theirs\n"+needsApproval)
		b.click("#account-button", "")
		b.choose("[aria-label=Tenant]", "search")
		b.awaitText("#reviews", "theirs")
	})

	t.Run("and another site gets nothing from their browser", func(t *testing.T) { checkOtherSites(t, s) })
}

func checkOtherSites(t *testing.T, s *site) {
	b := s.signIn(t, s.operator.Token, "/ui/")
	assert.Equal(t, "TypeError", eval[string](b, "(() => { try { document.body.innerHTML = '<b>' } catch (e) { return e.name } })()"), "the page turns no text into markup")
	session := eval[string](b, theSession)

	// Another port of the same host is as near as a foreign page can come.
	neighbour := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Cookies())
		fmt.Fprintf(w, `<!doctype html><iframe src="%s/ui/" onload="window.framed = true"></iframe>`, s.url)
	}))
	defer neighbour.Close()
	b.open(neighbour.URL)
	b.until("window.framed")
	assert.False(t, eval[bool](b, "Boolean("+theSession+")"))
	eval[bool](b, fmt.Sprintf("fetch(%[1]s, {method: 'POST', body: %[2]s, mode: 'no-cors', credentials: 'include'}).catch(() => {})"+
		".then(() => fetch(%[1]s, {method: 'POST', body: %[2]s, headers: {Authorization: %[3]s}})).catch(() => {}).then(() => true)",
		quote(s.url+"/v1/jobs"), quote(needsApproval), quote("Bearer "+session)))
	jobs, err := s.operator.List(t.Context(), client.Filter{})
	require.NoError(t, err)
	assert.Empty(t, jobs)

	// This name leads to the server, as one that was rebound would.
	b.open(strings.Replace(s.url, "127.0.0.1", "rebound.test", 1) + "/ui/")
	b.awaitText("body", `the dashboard is not served as "rebound.test"`)
	assert.Contains(t, strings.Join(b.takeFaults(), "\n"), "frame-ancestors")
}
