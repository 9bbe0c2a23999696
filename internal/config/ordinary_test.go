package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASecretIsTheSameHoweverItWasSaved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "my token")
	c := &Config{Credentials: map[string]Credential{"file": {FromFile: path}, "env": {FromEnv: "SAVED_SECRET"}}}
	for _, saved := range []string{"k3y", "k3y\n", "\ufeffk3y\r\n", "k3y\u00a0\n", "\xff\xfek\x003\x00y\x00\r\x00\n\x00", "\xfe\xff\x00k\x003\x00y"} {
		require.NoError(t, os.WriteFile(path, []byte(saved), 0o600))
		secret, err := c.Secret("file")
		require.NoError(t, err)
		assert.Equal(t, "k3y", secret, "%q", saved)
	}
	t.Setenv("SAVED_SECRET", "\ufeffk3y\r")
	secret, err := c.Secret("env")
	require.NoError(t, err)
	assert.Equal(t, "k3y", secret)

	require.NoError(t, os.WriteFile(path, []byte("k\x003\x00y\x00"), 0o600))
	_, err = c.Secret("file")
	require.ErrorContains(t, err, "holds a zero byte")
}

const granted = "credentials:\n  k:\n    from_env: K\n    authority: {m: read}\n"

func TestAConfigThatMayBeMeantIsReadWithAWarning(t *testing.T) {
	for text, want := range map[string]string{
		"credentials: {k: {from_file: $HOME/key}}":                           `:1: credentials.k.from_file: only a shell replaces "$HOME"`,
		"credentials: {k: {from_env: $KEY}}":                                 ":1: credentials.k.from_env: is not the name of a variable",
		"credentials: {k: {from_env: K, header: 'A: Bearer\u00a0{secret}'}}": ":1: credentials.k.header: holds a no-break",
		"repositories: {shop: {url: ~/shop}}":                                `:1: repositories.shop.url: only a shell replaces "~"`,
		"gateway:\n  hosts:\n    A.test: 10.0.0.1\n    a.test: 10.0.0.1":     ":4: gateway.hosts.a.test: is a second way to write a.test",
	} {
		c, err := load(t, text)
		require.NoError(t, err, text)
		require.Len(t, c.Warnings, 1, text)
		assert.ErrorContains(t, c.Warnings, want)
	}
}

// The error of a secret that cannot be read goes into a job's status and evidence.
func TestASecretThatWasPastedAsAVariablesNameIsNeverShown(t *testing.T) {
	c, err := load(t, "credentials: {k: {from_env: KEY=swordfish}}")
	require.NoError(t, err)
	assert.NotContains(t, c.Warnings.Error(), "swordfish")
	_, err = c.Secret("k")
	require.ErrorContains(t, err, "from_env")
	assert.NotContains(t, err.Error(), "swordfish")
}

func TestASharedContractIsWarnedOfOnce(t *testing.T) {
	c := &Config{Contracts: t.TempDir(), Tenants: map[string]Tenant{"a": {}, "b": {}}}
	path := filepath.Join(c.Contracts, "fix.yaml")
	require.NoError(t, os.WriteFile(path, []byte("agent_compute_contract:\n  owner: team #1"), 0o600))
	require.Len(t, c.ContractWarnings(), 1)
	assert.ErrorContains(t, c.ContractWarnings(), path+":2: agent_compute_contract.owner: YAML takes")
}

func TestAConfigThatWouldBeMisreadIsRefused(t *testing.T) {
	const policy = "policy:\n  version: 1.10\n  ceilings:\n    base: {setup_cache: 7d}\n    all:\n      tenants: ['*']\n"
	for text, want := range map[string]string{
		"stores:\n  blobs: {default: {dir: ~/blobs}}":                    `:2: stores.blobs.default.dir: only a shell replaces "~"`,
		granted + "    host: a.test\n    paths:":                         ":6: credentials.k.paths: is empty",
		granted + "    host: a.test\n    methods: []":                    ":6: credentials.k.methods: is empty",
		granted + "    host: https://a.test":                             `:5: credentials.k.host: expected a host, found a URL; write "a.test"`,
		"redact: [“CUST”]":                                               ":1: redact[0]: starts with the curly quote",
		"contracts: ~/contracts":                                         `:1: contracts: only a shell replaces "~"`,
		policy + "      regions: [“eu”]":                                 ":7: policy.ceilings.all.regions[0]: starts with the curly quote",
		`redact: ["\bCUST\b"]`:                                           ":1: redact[0]: holds a backspace",
		"gateway:\n  hosts:\n    A.test: 10.0.0.1\n    a.test: 10.0.0.2": ":4: gateway.hosts.a.test: is a second way to write a.test",
		"gateway: {private_hosts: [.corp.test]}":                         ":1: gateway.private_hosts[0]:",
		"history: {keep_recent: 0}":                                      ":1: history.keep_recent: cannot be 0",
		policy + "      drives: {count: 0}":                              ":7: policy.ceilings.all.drives.count: cannot be 0",
		policy + "      extends: base\n      setup_cache: 0":             ":8: policy.ceilings.all.setup_cache: cannot be 0",
	} {
		_, err := load(t, text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestAConfigKeepsWhatWasWritten(t *testing.T) {
	c, err := load(t, `
actions: {push: {git: {url: ./shop, branch: "triplane/{job}"}, timeout: 0s}}
gateway: {hosts: {Git.Test.: 10.0.0.7, bücher.test: 10.0.0.8}}
stores: {blobs: {default: {dir: ./~/my blobs}}}
policy: {version: 1.10, ceilings: {all: {tenants: ['*'], regions: [no], self_approval: no, timeout: 0, max_attempts: "010"}}}`)
	require.NoError(t, err)
	assert.Equal(t, "10.0.0.7", c.Gateway.Route("https://git.test/shop.git").Address.String())
	assert.Equal(t, "10.0.0.8", c.Gateway.Route("https://bücher.test/shop.git").Address.String())
	assert.Equal(t, filepath.Join(filepath.Dir(c.Path), "~/my blobs"), c.Stores.Blobs["default"].Dir)
	most := c.Policy.All()[0]
	assert.Equal(t, "1.10", most.Version)
	assert.Equal(t, []string{"no"}, most.Regions)
	assert.Equal(t, new(false), most.SelfApproval)
	assert.Equal(t, 10, most.MaxAttempts)
}

func TestAHugeConfigOrContractIsNotReadWhole(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "huge.yaml")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, os.Truncate(path, 64<<30))
	_, err := Load(path)
	require.ErrorContains(t, err, "larger than 512KiB")
	_, err = (&Config{Contracts: dir}).Contract("default", "huge")
	require.ErrorContains(t, err, "larger than 512KiB")
}

func FuzzRate(f *testing.F) {
	f.Add("60/m")
	f.Add(" +010 / d")
	f.Add("99999999999999999999/s")
	f.Fuzz(func(t *testing.T, text string) {
		var rate Rate
		if rate.Set(text) == nil {
			assert.Equal(t, strings.TrimLeft(strings.Join(strings.Fields(text), ""), "+0"), rate.String())
		}
	})
}
