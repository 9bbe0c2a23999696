package access

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/sso/ssotest"
)

// machine returns somebody else's machine, with a token for a server.
func machine(t *testing.T, server, token string) *harness.World {
	w := harness.New(t)
	w.Setenv("TRIPLANE_SERVER", server)
	w.Setenv("TRIPLANE_TOKEN", token)
	return w
}

func TestATokenFromItsMakingToItsEnd(t *testing.T) {
	t.Parallel()
	d := up(t, twoTenants+lax)
	secret := d.Run("token", "create", "ci", "--tenant=payments", "--role=submit", "--expires=90d").Exits(0).Stdout
	ci := machine(t, d.operator.Server, secret)
	me := harness.JSON[events.Identity](ci.Run("whoami", "--json"))
	assert.Regexp(t, `name +token:ci\ntenant +payments\nroles +submit\ntoken +`+me.Token, ci.Run("whoami").OK())
	assert.WithinDuration(t, time.Now().AddDate(0, 0, 90), me.ExpiresAt, 2*time.Hour)

	ci.Write("in/greeting", "hello\n")
	assert.Equal(t, "hello\n", ci.Run("run", "--dir=in", "--", "cat", "greeting").Exits(0).Stdout)
	job := harness.JSON[[]events.Status](ci.Run("list", "--json"))[0]
	assert.Contains(t, ci.Evidence(job.ID).File("events.jsonl"), fmt.Sprintf(`"by":"token:ci","token":%q`, me.Token))

	assert.Contains(t, ci.Run("token", "list").Exits(2).Stderr, `needs the role "admin"`)
	assert.Contains(t, ci.Run("list", "--tenant=search").Exits(2).Stderr, "for the tenant payments")
	for says, args := range map[string][]string{
		`did you mean "payments"`: {"list", "--tenant=paymnts"},
		"is not a tenant's name":  {"list", "--tenant=*"},
		"there is no job":         {"status", job.ID},
		"needs a role":            {"token", "create", "ci"},
		"is not a duration":       {"token", "create", "ci", "--role=read", "--expires=0s"},
		"is not a token's id":     {"token", "revoke", secret},
	} {
		assert.Contains(t, d.Run(args...).Exits(2).Stderr, says)
	}

	d.Setenv("TRIPLANE_TENANT", "payments")
	assert.Regexp(t, me.Token+` +ci +submit +operator +active until`, d.Run("token", "list").OK())
	d.Run("token", "revoke", me.Token).OK()
	assert.Contains(t, d.Run("token", "list").OK(), "revoked by operator")
	assert.Contains(t, ci.Run("list").Exits(2).Stderr, "revoked")

	random := strings.TrimSpace(secret[strings.LastIndex(secret, "_")+1:])
	assert.NotContains(t, d.server.Stderr(), random)
	assert.Empty(t, d.Sh(d.Data, "grep -rlF -D skip "+random+" . || true"), "the secret is in no file of the server")
}

// secondIntake starts one on a machine of its own, which shares only NATS with the deployment.
func (d *deployment) secondIntake(t *testing.T, config string) caller {
	const token = "the-operators-own-token"
	far := &deployment{World: harness.New(t)}
	far.Setenv("NATS_TOKEN", d.Noted("nats.token"))
	far.Write("operator-token", token+"\n")
	far.Configure(config + fmt.Sprintf(`
nats: {url: %q, credential: nats}
operator: {credential: operator}
credentials: {nats: {from_env: NATS_TOKEN}, operator: {from_file: operator-token}}`, d.Noted("nats.url")))
	far.Serve("intake", "--listen=127.0.0.1:0")
	return d.operator.at(far.Noted("api.url")).with(token)
}

func TestTheEndOfATokenEndsItsStreamsOnEveryIntake(t *testing.T) {
	t.Parallel()
	issuer := ssotest.Start(t)
	d := up(t, twoTenants+lax)
	far := d.secondIntake(t, "tenants: {payments: {}}\n"+lax+trusting(issuer))
	job := far.in("payments").submit(t, waitsForSignal)
	// watch opens a stream, and returns what waits for it to be cut.
	watch := func(c caller) (awaitCut func(why string)) {
		response := c.open(t, http.MethodGet, "/v1/jobs/"+job.ID+"/watch", "") //nolint:bodyclose // by awaitCut
		require.Equal(t, http.StatusOK, response.StatusCode)
		return func(why string) {
			defer response.Body.Close()
			_, err := io.Copy(io.Discard, response.Body)
			require.ErrorIs(t, err, io.ErrUnexpectedEOF)
			_, err = c.Status(t.Context(), job.ID)
			requireRefused(t, err, events.Unauthorized, why)
		}
	}

	reader := d.holder(t, "payments", "dashboard", events.RoleRead)
	here, there := watch(reader), watch(reader.at(far.Server))
	_, err := d.operator.in("payments").RevokeToken(t.Context(), reader.identity(t).Token)
	require.NoError(t, err)
	here("revoked")
	there("revoked")

	_, err = d.holder(t, "search", "ci", events.RoleRead).at(far.Server).WhoAmI(t.Context())
	requireRefused(t, err, events.Unauthorized, "no longer in the server's config")

	// A token that expires before its stream is open shows nothing, so a slow machine gets longer ones.
	for _, expiring := range []func(time.Duration) string{
		func(life time.Duration) string {
			token, err := far.in("payments").CreateToken(t.Context(), events.TokenRequest{Holder: "brief", Roles: events.Roles, ExpiresIn: new(contract.Duration(life))})
			require.NoError(t, err)
			return token.Secret
		},
		func(life time.Duration) string {
			return issuer.Token(ssotest.Claims{"team": "payments", "roles": "read", "exp": time.Now().Add(life).Unix()})
		},
	} {
		opened := false
		for life := time.Second / 2; !opened && life < d.Patience; life *= 2 {
			for _, err = range far.with(expiring(life)).Watch(t.Context(), job.ID) {
				opened = opened || err == nil
			}
			requireRefused(t, err, events.Unauthorized, "expired")
		}
		assert.True(t, opened)
	}
}

func TestAMemberOfSeveralTenantsChooses(t *testing.T) {
	t.Parallel()
	issuer := ssotest.Start(t)
	issuer.Down.Store(true)
	d := up(t, twoTenants+lax+trusting(issuer))
	token := issuer.Token(ssotest.Claims{"team": []string{"payments", "search"}, "roles": "read"})
	assert.Equal(t, events.Unavailable, problemIn(t, d.operator.with(token).call(t, http.MethodGet, "/v1/whoami", "")).Code)
	issuer.Down.Store(false)

	member := machine(t, d.operator.Server, token)
	assert.Contains(t, member.Run("whoami").Exits(2).Stderr, "payments, search: choose one with --tenant")
	assert.Regexp(t, `oidc:corp:member\ntenant +search\nroles +read\n`, member.Run("whoami", "--tenant=search").OK())
	_, err := d.operator.with(issuer.Token(nil)).WhoAmI(t.Context())
	requireRefused(t, err, events.Forbidden, "no role in any tenant")
}

func TestAServerRefusesAWeakOperator(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure("operator: {credential: own}\ncredentials: {own: {from_env: OWN}}")
	w.Setenv("OWN", "secret")
	assert.Contains(t, w.Run("up", "--listen=127.0.0.1:0").Exits(2).Stderr, "could be guessed")
	w.Setenv("OWN", "the-operators-own-token")
	w.Setenv("TRIPLANE_TOKEN", "tpl_payments_left-in-the-shell")
	assert.Contains(t, w.Run("up", "--listen=127.0.0.1:0").Exits(2).Stderr, "is a tenant's token")
}
