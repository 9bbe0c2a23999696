package deployment

import (
	"crypto/x509"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/config"
)

func write(t *testing.T, dir string, plan Plan) Result {
	t.Helper()
	result, err := Write(dir, plan)
	require.NoError(t, err)
	return result
}

func read(t *testing.T, dir, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	return string(text)
}

func nodes(t *testing.T, texts ...string) []Node {
	t.Helper()
	var all []Node
	for _, text := range texts {
		node, err := ParseNode(text)
		require.NoError(t, err)
		all = append(all, node)
	}
	return all
}

func TestAClustersFilesLoadAndItsSecretsArePrivate(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "a team's $HOME")
	write(t, dir, Plan{Tenants: []string{"acme", "007"}, Nodes: nodes(t, "nats-1", "192.0.2.2:4000", "[::1]:4001:4002"), Hosts: []string{"api.test"}})

	c, err := config.Load(filepath.Join(dir, ConfigFile))
	require.NoError(t, err)
	assert.Equal(t, []string{"007", "acme", "default"}, c.TenantNames())
	assert.Equal(t, "tls://nats-1:4222,tls://192.0.2.2:4000,tls://[::1]:4001", c.NATS.URL)
	assert.Equal(t, 3, c.NATS.Replicas)
	for _, file := range []string{c.NATS.KeyOf("executor"), c.NATS.CAFile, c.TLS.KeyFile, c.Stores.SigningKey, c.Credentials["operator"].FromFile} {
		assert.FileExists(t, file)
	}

	node, err := server.ProcessConfigFile(filepath.Join(dir, "nats/n2/server.conf"))
	require.NoError(t, err)
	assert.Equal(t, "192.0.2.2:6000", node.Cluster.Advertise)
	assert.Len(t, node.Routes, 2)
	assert.True(t, node.SyncAlways)
	assert.NotEmpty(t, node.Cluster.Password)
	route := x509.VerifyOptions{Roots: node.Cluster.TLSConfig.ClientCAs, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for home, dials := range map[string]bool{"nats/n1": true, "secrets/intake": false} {
		leaf, err := parseCertificate([]byte(read(t, dir, home+"/cert.pem")))
		require.NoError(t, err)
		require.NoError(t, leaf.VerifyHostname("api.test"))
		_, err = leaf.Verify(route)
		assert.Equal(t, dials, err == nil, "%s on a route: %v", home, err)
	}

	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		info, err := entry.Info()
		name := entry.Name()
		if err == nil && info.Mode().Perm()&0o077 != 0 && !strings.HasPrefix(name, ".") {
			assert.Contains(t, []string{ConfigFile, memoryFile, caFile, "cert.pem", "evidence.pub"}, name, "others can read %s", path)
		}
		return err
	}))
}

func TestEachNodeKeepsAReplica(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write(t, dir, Plan{Nodes: nodes(t, "a", "b", "c", "d", "e")})
	assert.Contains(t, read(t, dir, ConfigFile), "replicas: 5")
}

func TestAnotherRunKeepsKeysAndEditsAndAddsWhatIsNew(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write(t, dir, Plan{Tenants: []string{"acme"}, Nodes: nodes(t, "localhost:5000")})
	assert.Empty(t, write(t, dir, Plan{}).Wrote)

	assert.ElementsMatch(t, []string{
		"tenants/globex/producer/nats.nk", "tenants/globex/producer/ca.pem", "tenants/globex/dashboard/nats.nk", "tenants/globex/dashboard/ca.pem",
		"nats/n1/accounts.conf", ConfigFile,
	}, write(t, dir, Plan{Tenants: []string{"globex"}}).Wrote)
	assert.Contains(t, read(t, dir, ConfigFile), "localhost:5000")

	edited := read(t, dir, ConfigFile) + "# mine\n"
	require.NoError(t, os.WriteFile(filepath.Join(dir, ConfigFile), []byte(edited), 0o600))
	result := write(t, dir, Plan{Tenants: []string{"initech"}})
	assert.Equal(t, []string{ConfigFile}, result.Edited)
	assert.Equal(t, []string{"acme", "globex", "initech"}, result.Tenants)
	assert.Equal(t, edited, read(t, dir, ConfigFile))
	assert.Contains(t, read(t, dir, "nats/n1/accounts.conf"), "producer_initech")

	assert.ElementsMatch(t, []string{"nats/n1/cert.pem", "secrets/intake/cert.pem"}, write(t, dir, Plan{Hosts: []string{"api.test"}}).Wrote)
	require.NoError(t, os.Remove(filepath.Join(dir, "secrets/executor/nats.nk")))
	assert.ElementsMatch(t, []string{"secrets/executor/nats.nk", "nats/n1/accounts.conf"}, write(t, dir, Plan{}).Wrote)

	require.NoError(t, os.Remove(filepath.Join(dir, caKey)))
	assert.Empty(t, write(t, dir, Plan{}).Wrote)
	_, err := Write(dir, Plan{Hosts: []string{"other.test"}})
	require.ErrorContains(t, err, "needs the CA's key")
}

func TestABadPlanWritesNothing(t *testing.T) {
	t.Parallel()
	for cause, plan := range map[string]Plan{
		"cannot name a tenant":        {Tenants: []string{"a.>"}},
		"not a host name":             {Hosts: []string{"https://api.test"}},
		"must be an absolute path":    {NodeDir: "nats"},
		"three times":                 {Nodes: nodes(t, "a", "b")},
		"cannot listen on a:4222":     {Nodes: nodes(t, "a", "a", "b")},
		"cannot listen on last:66000": {Nodes: nodes(t, "a", "b", "last:64000")},
	} {
		dir := filepath.Join(t.TempDir(), "new")
		_, err := Write(dir, plan)
		require.ErrorContains(t, err, cause)
		assert.NoDirExists(t, dir)
	}
	for _, text := range []string{"", "0.0.0.0", "a:b", "a:1:2:3", `a"b`, "tls://a"} {
		_, err := ParseNode(text)
		require.Error(t, err, text)
	}
}
