// Package compat holds each release to those before it: it opens what they stored, keeps all that they offered, and
// leaves alone what a later one stored. docs/compatibility.md has the rules.
package compat

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestMain(m *testing.M) { harness.Main(m) }

// listening is the flag of an `up` that connect can reach.
const listening = "--nats-listen=127.0.0.1:0"

func connect(t *testing.T, w *harness.World) (*bus.Bus, jetstream.JetStream) {
	t.Helper()
	b := w.Bus()
	js, err := jetstream.New(b.Conn)
	require.NoError(t, err)
	return b, js
}

// eachStream visits the streams, each with its consumers.
func eachStream(t *testing.T, js jetstream.JetStream, visit func(*jetstream.StreamInfo, []*jetstream.ConsumerInfo)) {
	t.Helper()
	streams := js.ListStreams(t.Context())
	for info := range streams.Info() {
		stream, err := js.Stream(t.Context(), info.Config.Name)
		require.NoError(t, err)
		var found []*jetstream.ConsumerInfo
		consumers := stream.ListConsumers(t.Context())
		for consumer := range consumers.Info() {
			found = append(found, consumer)
		}
		require.NoError(t, consumers.Err())
		visit(info, found)
	}
	require.NoError(t, streams.Err())
}

func refOf(id string) events.Ref { return events.Ref{Tenant: events.DefaultTenant, ID: id} }

func succeeds(t *testing.T, w *harness.World, id string) events.Status {
	t.Helper()
	status := w.Await(id, harness.Final)
	require.Equal(t, events.Succeeded, status.State, status.Message)
	return status
}
