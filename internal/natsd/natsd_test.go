package natsd

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// patient outlasts the syncs of a busy disk.
var patient = jetstream.WithDefaultTimeout(time.Minute)

// damagedStore has a stream of so many messages that has lost the checksum of its settings, which is
// the last file that a new stream gets.
func damagedStore(t *testing.T, messages int) (options Options, stream string) {
	t.Helper()
	options = Options{Dir: t.TempDir(), Log: zerolog.Nop()}
	s, err := Start(options)
	require.NoError(t, err)
	conn, err := nats.Connect("", s.InProcess()...)
	require.NoError(t, err)
	js, err := jetstream.New(conn, patient)
	require.NoError(t, err)
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "ledger"})
	require.NoError(t, err)
	for range messages {
		_, err = js.Publish(t.Context(), "ledger", []byte("entry"))
		require.NoError(t, err)
	}
	conn.Close()
	s.Stop()

	stream = filepath.Join(options.Dir, "jetstream/$G/streams/ledger")
	require.NoError(t, os.Remove(filepath.Join(stream, "meta.sum")))
	return options, stream
}

func TestServerDoesNotStartWithoutAStreamThatHasMessages(t *testing.T) {
	t.Parallel()
	options, stream := damagedStore(t, 1)
	_, err := Start(options)
	require.ErrorContains(t, err, stream)
	assert.DirExists(t, stream)
}

func TestServerRemovesAStreamThatACrashLeftHalfMade(t *testing.T) {
	t.Parallel()
	options, stream := damagedStore(t, 0)
	s, err := Start(options)
	require.NoError(t, err)
	defer s.Stop()
	assert.NoDirExists(t, stream)
}

func TestServerNamesABadAddress(t *testing.T) {
	t.Parallel()
	_, err := Start(Options{Dir: t.TempDir(), Listen: "nowhere"})
	require.ErrorContains(t, err, `"nowhere" is not host:port`)
}

func configFile(t *testing.T, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "server.conf")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

const (
	withToken    = "listen: 127.0.0.1:-1\nauthorization {token: secret}\n"
	withAccounts = "listen: 127.0.0.1:-1\naccounts {services {jetstream: enabled, users: [{nkey: UDXU4RCSJNZOIQHZNWXHXORDPRTGNJAHAHFRGZNEEJCPQTT2M7NLCNF4}]}}\n"
	inCluster    = "server_name: n1\ncluster {name: c, listen: 127.0.0.1:-1, authorization {user: route, password: secret}}\n"
)

func TestAConfigMustGuardEveryListener(t *testing.T) {
	t.Parallel()
	own, err := nkeys.CreateUser()
	require.NoError(t, err)
	for text, cause := range map[string]string{
		"listen: 127.0.0.1:4222":                                    "clients must need a token or an nkey",
		"port: 4222\nauthorization {token: secret}":                 "clients beyond loopback without TLS",
		withToken + "cluster {listen: 127.0.0.1:6222}":              "routes must need a password",
		withToken + "leafnodes {port: 7422}":                        "leaf nodes beyond loopback without TLS",
		withToken + "websocket {port: 8080, no_tls: true}":          "websockets beyond loopback without TLS",
		withToken + strings.Replace(inCluster, "127.0.0.1:", "", 1): "routes beyond loopback without TLS",
		withToken + "http: 0.0.0.0:8222":                            "monitoring beyond loopback without TLS",
	} {
		_, err := Options{Config: configFile(t, text)}.settings(own)
		require.ErrorContains(t, err, cause, text)
	}
	_, err = Options{Config: configFile(t, withToken), Listen: "0.0.0.0:4222"}.settings(own)
	require.ErrorContains(t, err, "clients beyond loopback without TLS")

	guarded := &server.Options{Host: "0.0.0.0", Authorization: "secret", TLSConfig: &tls.Config{MinVersion: tls.VersionTLS12}}
	require.NoError(t, checkListeners(guarded))
	guarded.ProfPort = 6060
	require.ErrorContains(t, checkListeners(guarded), "profiling beyond loopback")

	s, err := Options{Config: configFile(t, withToken)}.settings(own)
	require.NoError(t, err)
	assert.True(t, s.options.SyncAlways, "a config that says nothing of syncing")
}

func TestStreamsFollowTheServicesIntoAnAccountAndBack(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for i, file := range []string{"", configFile(t, withAccounts), ""} {
		s, err := Start(Options{Dir: dir, Config: file, Log: zerolog.Nop()})
		require.NoError(t, err)
		conn, err := nats.Connect("", s.InProcess()...)
		require.NoError(t, err)
		js, err := jetstream.New(conn, patient)
		require.NoError(t, err)
		_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "ledger"})
		require.NoError(t, err)
		ack, err := js.Publish(t.Context(), "ledger", []byte("entry"))
		require.NoError(t, err)
		assert.EqualValues(t, i+1, ack.Sequence)
		conn.Close()
		s.Stop()
	}

	_, err := Start(Options{Dir: dir, Config: configFile(t, withAccounts+inCluster)})
	require.ErrorContains(t, err, "which a cluster would delete")
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "jetstream/system/_js_"), 0o700))
	_, err = Start(Options{Dir: dir})
	require.ErrorContains(t, err, "the store of a node of a cluster")
}
