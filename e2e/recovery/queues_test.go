package recovery

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
)

// queues is an operator's connection to a world's NATS.
type queues struct {
	*bus.Bus
	t  *testing.T
	w  *harness.World
	js jetstream.JetStream
}

// upWithQueues starts `triplane up` with a NATS port, and connects to that.
func upWithQueues(t *testing.T, w *harness.World, flags ...string) (*harness.Process, *queues) {
	t.Helper()
	server := w.Up(append([]string{"--nats-listen=127.0.0.1:0"}, flags...)...)
	return server, connect(t, w)
}

func connect(t *testing.T, w *harness.World) *queues {
	t.Helper()
	b := w.Bus()
	js, err := jetstream.New(b.Conn, jetstream.WithDefaultTimeout(w.Patience))
	require.NoError(t, err)
	return &queues{Bus: b, t: t, w: w, js: js}
}

// hold keeps every job that reaches a phase in it, until release.
func (q *queues) hold(phase events.Phase) {
	q.t.Helper()
	q.w.Eventually("the queue is there to be paused", func() bool {
		_, err := q.js.PauseConsumer(q.t.Context(), string(bus.Work), bus.WorkQueue(phase).Name, time.Now().Add(time.Hour))
		return err == nil
	})
}

func (q *queues) release(phase events.Phase) {
	q.t.Helper()
	_, err := q.js.ResumeConsumer(q.t.Context(), string(bus.Work), bus.WorkQueue(phase).Name)
	require.NoError(q.t, err)
}

func ref(id string) events.Ref { return events.Ref{Tenant: events.DefaultTenant, ID: id} }
