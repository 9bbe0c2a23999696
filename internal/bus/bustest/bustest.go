// Package bustest gives a test an embedded NATS server.
package bustest

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/natsd"
	"github.com/triplane-run/triplane/internal/porttest"
	"github.com/triplane-run/triplane/pkg/events"
)

// Patience bounds each wait. It is there to end a hung test, not to judge speed.
const Patience = time.Minute

// Slack lets a test stand still for seconds with no call given up, and no message delivered twice.
const Slack = 6 * time.Second

// Server listens on loopback until the test ends.
type Server struct {
	// Dir is its store.
	Dir string

	t       testing.TB
	running *natsd.Server
}

// Start starts a server with an empty store.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{Dir: t.TempDir(), t: t}
	s.start(porttest.Reserve(t).String())
	t.Cleanup(s.Stop)
	return s
}

func (s *Server) start(address string) {
	s.t.Helper()
	options := natsd.Options{Dir: s.Dir, Listen: address, Log: zerolog.Nop()}
	// On a busy disk one sync can outlast a call, and no test cuts the power.
	if _, measured := s.t.(*testing.B); !measured {
		options.SyncInterval = time.Hour
	}
	running, err := natsd.Start(options)
	require.NoError(s.t, err)
	s.running = running
}

// Stop takes the server away.
func (s *Server) Stop() { s.running.Stop() }

// Resume brings it back, at the same address.
func (s *Server) Resume() {
	s.t.Helper()
	s.start(s.running.Address())
}

// Connect returns a new connection, having made the streams of the default tenant and of these.
func (s *Server) Connect(tenants ...string) *bus.Bus {
	s.t.Helper()
	b := Dial(s.t, s.running.URL())
	require.NoError(s.t, b.Provision(s.t.Context(), bus.Plan{Tenants: append(tenants, events.DefaultTenant)}))
	return b
}

// ConnectHasty is Connect with no Slack, for a test that waits until a call or a message is given up.
func (s *Server) ConnectHasty() *bus.Bus {
	s.t.Helper()
	b := s.Connect()
	b.Slack = 0
	return b
}

// Dial returns a connection that has Slack, and lasts until the test ends.
func Dial(t testing.TB, url string, options ...nats.Option) *bus.Bus {
	t.Helper()
	b, err := bus.Dial(zerolog.Nop(), url, append(options, nats.Timeout(Patience))...)
	require.NoError(t, err)
	t.Cleanup(b.Close)
	b.Slack = Slack
	return b
}

// JetStream returns a plain client, whose calls have Patience and not the library's five seconds.
func JetStream(t testing.TB, conn *nats.Conn) jetstream.JetStream {
	t.Helper()
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(Patience))
	require.NoError(t, err)
	return js
}

// Go runs a service until stop is called or the test ends.
func Go(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, run(ctx)) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// Receive returns the next value from a channel.
func Receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		t.Fatalf("waited in vain for a %T", value)
	}
	return value
}

// AwaitEmpty waits until every message of a work queue has been acknowledged.
func AwaitEmpty(t testing.TB, b *bus.Bus, stream bus.Stream) {
	t.Helper()
	require.Eventually(t, func() bool {
		left, err := b.Next(t.Context(), stream, ">", 0)
		return left == nil && err == nil
	}, Patience, 10*time.Millisecond, "%s does not empty", stream)
}
