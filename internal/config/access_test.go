package config

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAccessIsRead(t *testing.T) {
	c, err := load(t, `
tenants: {search: {}, payments: {contracts: ., limits: {rate: 60/m, read_rate: 10/s}}, bare: {}}
tls: {cert_file: api.pem, key_file: api-key.pem}
oidc:
  - {name: corp, issuer: "https://login.corp.test", audience: triplane, ca_file: ca.pem, tenant_claim: team, roles_claim: roles}
  - name: forge
    issuer: http://127.0.0.1:5556
    audience: triplane
    tenants: [search]
    grants: [{claims: {repository: acme/shop, protected: true}, tenant: search, roles: [submit]}]`)
	require.NoError(t, err)
	dir := filepath.Dir(c.Path)
	assert.Equal(t, []string{dir, dir + "/api.pem", dir + "/api-key.pem", dir + "/ca.pem"}, []string{c.Tenants["payments"].Contracts, c.TLS.CertFile, c.TLS.KeyFile, c.OIDC[0].CAFile})
	assert.Equal(t, []string{"bare", "default", "payments", "search"}, c.TenantNames())
	assert.Equal(t, []string{"bare", "payments", "search"}, c.TenantsOf(c.OIDC[0]))
	assert.Equal(t, []string{"search"}, c.TenantsOf(c.OIDC[1]))
	assert.Equal(t, "true", c.OIDC[1].Grants[0].Claims["protected"])
}

func TestAMistakeInAccessIsNamed(t *testing.T) {
	const sound = `name: corp, issuer: "https://login.corp.test", audience: triplane`
	issuer := func(fields string) string { return "tenants: {a: {}, b: {}}\noidc: [{" + fields + "}]" }
	mistakes := map[string]string{
		"tenants: {a: {contracts: nowhere}}":           "there is no folder",
		"tenants: {a: {limits: {request_size: 1GiB}}}": "more than any request can hold",
		"tenants: {a: {limits: {running_jobs: -1}}}":   "running_jobs",
		"tenants: {a: {limits: {sandboxes: -1}}}":      "limits.sandboxes",
		"tls: {cert_file: api.pem}":                    "half of a certificate",
		"operator: {credential: own}":                  "no credential is named",

		"operator: {credential: k}\ncredentials: {k: {from_env: K, host: a.test, authority: {m: read}}}": "a job could be granted it",

		`dashboard: {hosts: ["https://triplane.test"]}`:                                                                      "is not a host's name",
		issuer(sound + ", sign_in: {credential: own}"):                                                                       "sign_in.credential: no credential is named",
		issuer(sound+", sign_in: {credential: k}") + "\ncredentials: {k: {from_env: K, host: a.test, authority: {m: read}}}": "a job could be granted it",

		issuer(`name: "a:b"`):                      "cannot be a name",
		issuer(`issuer: "http://login.corp.test"`): "must be an https URL",
		issuer(`name: corp`):                       "audience: is missing",
		issuer(sound):                              "gives nobody a role",
		issuer(sound + "}, {" + sound):             "of an earlier entry",
		issuer(sound + ", roles_claim: roles"):     "in which tenant",
		issuer(sound + ", tenant_claim: team"):     "no effect without roles_claim",
		issuer(sound + ", tenants: []"):            "tenants: is empty",
		issuer(sound + ", tenants: [c]"):           `"c" is not a tenant`,

		issuer(sound + ", grants: [{tenant: a, roles: [read]}]"):                               "claims: is missing",
		issuer(sound + ", grants: [{claims: {g: x}, tenant: a, roles: [owner]}]"):              "must list roles",
		issuer(sound + ", tenants: [a], grants: [{claims: {g: x}, tenant: b, roles: [read]}]"): `"b" is not a tenant that the issuer can speak for`,
	}
	for _, name := range []string{"", "*", ">", "a.b", "a b", "a/b", "..", ".keys", "_own", "-a", "Payments", "é", strings.Repeat("a", 41)} {
		mistakes[`tenants: {"`+name+`": {}}`] = "cannot be a name"
	}
	for text, want := range mistakes {
		_, err := load(t, text)
		assert.ErrorContains(t, err, want, text)
	}
}
