package accounts_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/accounts"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/natsd"
)

// The tenants' users, by the names of their accounts.
const (
	producer       = "producer_acme"
	dashboard      = "dashboard_acme"
	otherProducer  = "producer_globex"
	otherDashboard = "dashboard_globex"
)

var (
	tenants = []string{"acme", "globex"}
	// The tenant initech is in the services' config alone.
	plan = bus.Plan{Tenants: []string{"acme", "globex", "initech"}, Accounts: true}
)

// world is a provisioned server with the accounts of two tenants.
type world struct {
	t      *testing.T
	server *natsd.Server
	keys   map[string]nkeys.KeyPair
	// all may do anything in the services' account.
	all *bus.Bus
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{t: t, keys: map[string]nkeys.KeyPair{}}
	public := map[string]string{}
	for _, user := range append(accounts.Users(), producer, dashboard, otherProducer, otherDashboard) {
		key, err := nkeys.CreateUser()
		require.NoError(t, err)
		w.keys[user] = key
		public[user], err = key.PublicKey()
		require.NoError(t, err)
	}
	text, err := accounts.Config(tenants, public)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "server.conf")
	require.NoError(t, os.WriteFile(file, append(text, "authorization {timeout: 60}\n"...), 0o600))
	w.server, err = natsd.Start(natsd.Options{Dir: t.TempDir(), Config: file, Listen: "127.0.0.1:0", SyncInterval: time.Minute, Log: zerolog.Nop()})
	require.NoError(t, err)
	t.Cleanup(w.server.Stop)
	w.all = w.service(accounts.Provisioner)
	require.NoError(t, w.all.Provision(t.Context(), plan))
	return w
}

func (w *world) login(user string) nats.Option {
	public, err := w.keys[user].PublicKey()
	require.NoError(w.t, err)
	return nats.Nkey(public, w.keys[user].Sign)
}

func (w *world) service(name string) *bus.Bus {
	return bustest.Dial(w.t, w.server.URL(), w.login(name), bus.As(name))
}

// client is an ordinary one: it has a key and no other setting.
func (w *world) client(user string) jetstream.JetStream {
	conn, err := nats.Connect(w.server.URL(), w.login(user), nats.Timeout(bustest.Patience), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	require.NoError(w.t, err)
	w.t.Cleanup(conn.Close)
	return bustest.JetStream(w.t, conn)
}

func (w *world) store(subject, data string) {
	_, err := w.all.Store(w.t.Context(), &nats.Msg{Subject: subject, Data: []byte(data)})
	require.NoError(w.t, err)
}

func (w *world) count(stream bus.Stream) uint64 {
	count, err := w.all.Count(w.t.Context(), stream)
	require.NoError(w.t, err)
	return count
}

// awaitMirrored waits until a user can read data as the last message on a subject. No data stands for no message.
func (w *world) awaitMirrored(js jetstream.JetStream, name bus.Stream, subject, data string) {
	w.t.Helper()
	stream, err := js.Stream(w.t.Context(), string(name))
	require.NoError(w.t, err)
	require.Eventually(w.t, func() bool {
		msg, err := stream.GetLastMsgForSubject(w.t.Context(), subject)
		return err == nil && string(msg.Data) == data || data == "" && errors.Is(err, jetstream.ErrMsgNotFound)
	}, bustest.Patience, 10*time.Millisecond, "%s never has %q", subject, data)
}

// allowed reports whether the server lets something pass. Its refusal comes before its answer to a ping.
func allowed(t *testing.T, conn *nats.Conn, try func() error) bool {
	t.Helper()
	before := conn.LastError()
	require.NoError(t, try())
	require.NoError(t, conn.Flush())
	after := conn.LastError()
	if after == before { //nolint:errorlint // each refusal is a new value
		return true
	}
	require.ErrorIs(t, after, nats.ErrPermissionViolation)
	return false
}
