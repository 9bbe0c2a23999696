package sso

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/sso/ssotest"
)

type (
	said  = ssotest.Claims
	roles = map[string][]events.Role
)

func trusting(i *ssotest.Issuer, settings config.Issuer) Issuers {
	settings.Name, settings.URL, settings.Audience, settings.CAFile = "corp", i.URL, ssotest.Audience, i.CAFile
	return New(&config.Config{Tenants: map[string]config.Tenant{"payments": {}, "search": {}}, OIDC: []config.Issuer{settings}}, zerolog.Nop())
}

// verdict is the code of the refusal of a token, or empty.
func verdict(t *testing.T, all Issuers, token string) events.Code {
	t.Helper()
	_, err := all.Verify(t.Context(), token)
	if refusal := new(events.Error); err != nil && assert.ErrorAs(t, err, &refusal) {
		return refusal.Code
	}
	return ""
}

// age makes it so long since the keys were fetched.
func age(all Issuers, i *ssotest.Issuer, by time.Duration) {
	ring := all[i.URL].keys
	ring.latest.Store(&published{keys: ring.latest.Load().keys, at: time.Now().Add(-by)})
}

func TestOnlyAGoodTokenIsAccepted(t *testing.T) {
	t.Parallel()
	i, other := ssotest.Start(t), ssotest.Start(t)
	all := trusting(i, config.Issuer{})
	require.Empty(t, verdict(t, all, i.Token(nil)))
	assert.Empty(t, verdict(t, all, i.Token(said{"aud": []string{"wiki", ssotest.Audience}})))

	good := strings.Split(i.Token(nil), ".")
	sharedSecret := jose.SigningKey{Algorithm: jose.HS256, Key: []byte(strings.Repeat("k", 32))}
	for name, token := range map[string]string{
		"another audience":     i.Token(said{"aud": "wiki"}),
		"no audience":          i.Token(said{"aud": nil}),
		"expired":              i.Token(said{"exp": time.Now().Add(-time.Minute).Unix()}),
		"no expiry":            i.Token(said{"exp": nil}),
		"not yet valid":        i.Token(said{"nbf": time.Now().Add(time.Hour).Unix()}),
		"no subject":           i.Token(said{"sub": ""}),
		"a line in the name":   i.Token(said{"sub": "ci\napproved by reviewer"}),
		"an unknown issuer":    other.Token(nil),
		"another issuer's key": other.Token(said{"iss": i.URL}),
		"a shared secret":      ssotest.Sign(t, sharedSecret, said{"iss": i.URL, "aud": ssotest.Audience, "sub": "a", "exp": time.Now().Add(time.Hour).Unix()}),
		"no signature":         base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + good[1] + ".",
		"changed claims":       good[0] + "." + strings.Split(i.Token(said{"sub": "admin"}), ".")[1] + "." + good[2],
		"no JWT":               "a.b.c",
	} {
		assert.Equal(t, events.Unauthorized, verdict(t, all, token), name)
	}
	assert.Zero(t, other.Fetches.Load(), "a token cannot send intake to an issuer that the config does not name")
}

func TestClaimsGiveTenantsAndRoles(t *testing.T) {
	t.Parallel()
	i := ssotest.Start(t)
	direct := config.Issuer{TenantClaim: "team", RolesClaim: "roles"}
	bound := config.Issuer{Tenants: []string{"search"}, TenantClaim: "team", RolesClaim: "roles"}
	granting := config.Issuer{Grants: []config.Grant{
		{Claims: map[string]string{"groups": "leads"}, Tenant: "payments", Roles: []events.Role{"review"}},
		{Claims: map[string]string{"repository": "acme/shop", "protected": "true", "run": "7"}, Tenant: "search", Roles: []events.Role{"submit"}},
	}}
	for name, c := range map[string]struct {
		settings config.Issuer
		claims   said
		want     roles
	}{
		"one of each":             {direct, said{"team": "payments", "roles": "submit"}, roles{"payments": {"submit"}}},
		"lists":                   {direct, said{"team": []string{"search", "payments", "hr"}, "roles": []string{"review", "owner"}}, roles{"payments": {"review"}, "search": {"review"}}},
		"no tenant":               {direct, said{"roles": "admin"}, roles{}},
		"wildcards":               {direct, said{"team": "*", "roles": "*"}, roles{}},
		"the operator's tenant":   {direct, said{"team": "default", "roles": "admin"}, roles{}},
		"beyond its tenants":      {bound, said{"team": []string{"payments", "search"}, "roles": "admin"}, roles{"search": {"admin"}}},
		"nested":                  {config.Issuer{Tenants: []string{"search"}, RolesClaim: "realm.access.roles"}, said{"realm": said{"access": said{"roles": []string{"read"}}}}, roles{"search": {"read"}}},
		"a name with dots":        {config.Issuer{Tenants: []string{"search"}, RolesClaim: "https://corp.test/roles"}, said{"https://corp.test/roles": "read"}, roles{"search": {"read"}}},
		"a group":                 {granting, said{"groups": []string{"staff", "leads"}}, roles{"payments": {"review"}}},
		"all of a grant's claims": {granting, said{"repository": "acme/shop", "protected": true, "run": 7}, roles{"search": {"submit"}}},
		"some of them":            {granting, said{"repository": "acme/shop", "protected": false, "run": 7, "roles": "admin"}, roles{}},
	} {
		member, err := trusting(i, c.settings).Verify(t.Context(), i.Token(c.claims))
		require.NoError(t, err, name)
		assert.Equal(t, c.want, member.Roles, name)
	}
}

func TestAnAddressNamesAMemberUnlessItIsUnverified(t *testing.T) {
	t.Parallel()
	i := ssotest.Start(t)
	all := trusting(i, config.Issuer{NameClaim: "email"})
	member, err := all.Verify(t.Context(), i.Token(said{"email": "Reviewer@corp.test", "email_verified": true}))
	require.NoError(t, err)
	assert.Equal(t, "reviewer@corp.test", member.Name)
	assert.Equal(t, events.Unauthorized, verdict(t, all, i.Token(said{"email": "reviewer@corp.test", "email_verified": false})))
	assert.Equal(t, events.Unauthorized, verdict(t, all, i.Token(nil)))
}

func TestANewKeyIsTakenAtOnceAndTheOldOneDropped(t *testing.T) {
	t.Parallel()
	i := ssotest.Start(t)
	all, old := trusting(i, config.Issuer{}), i.Token(nil)
	require.Empty(t, verdict(t, all, old))
	i.Rotate()
	assert.Empty(t, verdict(t, all, i.Token(nil)))
	assert.Equal(t, events.Unauthorized, verdict(t, all, old))
}

func TestAWithdrawnKeyEndsThoughNoNewOneIsSeen(t *testing.T) {
	t.Parallel()
	i := ssotest.Start(t)
	all, old := trusting(i, config.Issuer{}), i.Token(nil)
	require.Empty(t, verdict(t, all, old))
	i.Rotate()
	age(all, i, fresh+time.Second)
	assert.Eventually(t, func() bool { return verdict(t, all, old) == events.Unauthorized }, time.Minute, 10*time.Millisecond)
}

func TestAnIssuerThatIsDown(t *testing.T) {
	t.Parallel()
	i := ssotest.Start(t)
	i.Down.Store(true)
	all, token := trusting(i, config.Issuer{}), i.Token(nil)
	assert.Equal(t, events.Unavailable, verdict(t, all, token), "from the start")
	i.Down.Store(false)
	assert.Empty(t, verdict(t, all, token))

	i.Down.Store(true)
	age(all, i, fresh+time.Second)
	assert.Empty(t, verdict(t, all, token), "for a while")
	age(all, i, stale)
	assert.Equal(t, events.Unavailable, verdict(t, all, token), "for long")
}

func TestBadTokensDoNotFloodTheIssuer(t *testing.T) {
	t.Parallel()
	i, start := ssotest.Start(t), time.Now()
	all, forged := trusting(i, config.Issuer{}), ssotest.Start(t).Token(said{"iss": i.URL})
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			for range 3 {
				assert.Equal(t, events.Unauthorized, verdict(t, all, forged))
			}
		})
	}
	callers.Wait()
	assert.LessOrEqual(t, int(i.Fetches.Load()), 1+int(time.Since(start)/spacing))
}

func TestKeysComeOnlyOverTrustedTLS(t *testing.T) {
	t.Parallel()
	i := ssotest.Start(t)
	i.CAFile = ""
	assert.Equal(t, events.Unavailable, verdict(t, trusting(i, config.Issuer{}), i.Token(nil)))

	plain, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://keys.corp.test/", nil)
	require.NoError(t, err)
	_, err = confidential{}.RoundTrip(plain) //nolint:bodyclose // there is no transport to give one
	assert.ErrorContains(t, err, "is not https")
}

func TestAKeySetMayHoldKeysForOtherUses(t *testing.T) {
	t.Parallel()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	written := func(use string) []byte {
		text, err := json.Marshal(jose.JSONWebKey{Key: key.Public(), KeyID: use, Use: use})
		require.NoError(t, err)
		return text
	}
	keys, err := signingKeys(strings.NewReader(fmt.Sprintf(`{"keys": [{"kty": "new"}, {"kty": "oct", "k": "c2VjcmV0"}, %s, %s]}`, written("enc"), written("sig"))))
	require.NoError(t, err)
	require.Len(t, keys, 1)
	signed, err := jose.ParseSignedCompact(ssotest.Sign(t, jose.SigningKey{Algorithm: jose.RS256, Key: key}, nil), algorithms)
	require.NoError(t, err)
	assert.Len(t, (&published{keys: keys}).signers(signed), 1, "a token need not name its key")
}
