package config

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/pkg/contract"
)

func load(t *testing.T, text string) (*Config, error) {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "token"), []byte("\ufeffs3cret\r\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(text), 0o600))
	return Load(filepath.Join(dir, "config.yaml"))
}

func TestEverySectionIsRead(t *testing.T) {
	c, err := load(t, `
gateway: {hosts: {model.test: 127.0.0.1}}
redact: ['CUST-\d+']
credentials:
  model: {from_env: MODEL_KEY, authority: {model: write}, host: model.test, rate: 60/m}
  push: {from_file: ./token, basic_user: robot}
repositories:
  acme/till: {url: ../till.git}
actions:
  pull: {github: {credential: push, base: main, branch: "fix/{input.ticket}"}}
  load: {http: {url: "https://erp.test/{key}", body: {artifact: out.json}}, undo: drop}
  drop: {http: {url: "https://erp.test/drop", body: output}}
`)
	require.NoError(t, err)
	require.Equal(t, "127.0.0.1", c.Gateway.Hosts["model.test"].IP.String())
	require.True(t, c.Patterns()[0].MatchString("CUST-7"))
	require.Equal(t, Rate{Requests: 60, Per: time.Minute}, c.Credentials["model"].Rate)
	require.Equal(t, filepath.Join(c.Path, "../../till.git"), c.Repositories["acme/till"].URL)
	require.Equal(t, "fix/{input.ticket}", c.Actions["pull"].Push().Branch)
	require.Equal(t, Body{Artifact: "out.json"}, c.Actions["load"].HTTP.Body)
	require.Equal(t, Body{Output: true}, c.Actions["drop"].HTTP.Body)

	secret, err := c.GitSecret("push")
	require.NoError(t, err)
	require.Equal(t, "robot:s3cret", secret)
}

func TestAMistakeIsNamedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"credentialz: {}":                                            `credentialz: unknown field; did you mean "credentials"?`,
		"contracts: ./nowhere":                                       "contracts: there is no folder",
		"gateway: {hosts: {a.test: '10.0.0.1:80'}}":                  "is not an IP address",
		"redact: ['x*']":                                             "matches empty text",
		"credentials: {k: {host: a.test}}":                           "must say where the secret is",
		"credentials: {k: {from_env: K, rate: 60}}":                  "is not a rate",
		"credentials: {k: {from_env: K, authority: {m: write}}}":     "credentials.k.host: is missing",
		"credentials: {k: {from_env: K, authority: {m: none}}}":      "must be read or write",
		"credentials: {k: {from_env: K, header: X-Key}}":             "{secret}",
		"repositories: {r: {url: 'https://u:p@git.test/r'}}":         "without a user or a password",
		"repositories: {r: {url: /r, credential: k}}":                `no credential is named "k"`,
		"actions: {a: {}}":                                           "must be of one kind",
		"actions: {a: {http: {url: 'https://{input.host}/'}}}":       "with a fixed host",
		"actions: {a: {http: {url: 'https://a.test/{id}'}}}":         "{id} stands for nothing",
		"actions: {a: {git: {url: /r, branch: 'a..b'}}}":             "not a name that git allows",
		"actions: {a: {git: {url: /r}, undo: a}}":                    "must name an http action",
		"actions: {a: {http: {url: 'https://a.test', body: patch}}}": "is not a body",
		"{credentials: {k: {from_env: K, host: a.test, authority: {m: read}}}, actions: {a: {git: {credential: k}}}}": "executors hold it",
	} {
		_, err := load(t, "# first line\n"+text)
		require.ErrorContains(t, err, "config.yaml:2: ", text)
		require.ErrorContains(t, err, want, text)
	}
}

func TestAJobIsGrantedOnlyWhatItsAuthorityCovers(t *testing.T) {
	type needs = map[string]contract.Access
	c := &Config{Credentials: map[string]Credential{
		"fetch": {Authority: needs{"repository": contract.Read}},
		"push":  {Authority: needs{"repository": contract.Write}},
		"both":  {Authority: needs{"repository": contract.Read, "model": contract.Write}},
		"never": {},
	}}
	grants := func(mode contract.CredentialMode, authority needs) []string {
		return c.Grants(contract.ExecutionPlane{Authority: authority, Network: contract.Network{CredentialMode: mode}})
	}
	require.Empty(t, grants(contract.HostBrokered, nil))
	require.Equal(t, []string{"fetch"}, grants(contract.HostBrokered, needs{"repository": contract.Read, "model": contract.Read}))
	require.Equal(t, []string{"both", "fetch", "push"}, grants(contract.HostBrokered, needs{"repository": contract.Write, "model": contract.Write}))
	require.Empty(t, grants(contract.NoCredentials, needs{"repository": contract.Write}))
}

func TestServicesTakeTheOperatorsRoute(t *testing.T) {
	const proxy = "http://proxy.test:3128"
	fixed := netip.MustParseAddr("127.0.0.2")
	g := Gateway{Hosts: map[string]Address{"git.test": {fixed}}, Proxy: proxy, NoProxy: []string{"*.corp.test"}}
	require.Equal(t, git.Route{Address: fixed, Direct: true}, g.Route("https://GIT.test/a.git"))
	require.Equal(t, git.Route{Direct: true}, g.Route("https://erp.corp.test/"))
	require.Equal(t, git.Route{Proxy: proxy}, g.Route("https://erp.test/"))
	require.Zero(t, Gateway{}.Route("https://erp.test/"))
}
