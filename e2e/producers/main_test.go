// Package producers meets the built binary as programs do: on NATS, as a webhook's receiver, and through
// the examples.
package producers

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	anyPort = "127.0.0.1:0"
	policy  = "policy: {version: v1, ceilings: {all: {tenants: ['*']}}}\n"
	secret  = "whsec_dGhpcyBzZWNyZXQgaXMgZm9yIHRlc3RzIG9ubHk="
)

// producer uses nothing of Triplane's but its subjects.
type producer struct {
	t      *testing.T
	w      *harness.World
	tenant string
	js     jetstream.JetStream
}

func newProducer(t *testing.T, w *harness.World, tenant string) producer {
	js, err := jetstream.New(w.NATS(), jetstream.WithDefaultTimeout(w.Patience))
	require.NoError(t, err)
	return producer{t: t, w: w, tenant: tenant, js: js}
}

func (p producer) publish(request string) {
	p.t.Helper()
	_, err := p.js.Publish(p.t.Context(), events.SubmitSubject(p.tenant), []byte(request))
	require.NoError(p.t, err)
}

// ask publishes a request, and returns the first answer that it hears.
func (p producer) ask(id, request string) events.Reply {
	p.t.Helper()
	answers, err := p.js.Conn().SubscribeSync(events.ReplySubject(p.tenant, id))
	require.NoError(p.t, err)
	defer func() { _ = answers.Unsubscribe() }()
	p.publish(request)
	answer, err := answers.NextMsg(p.w.Patience)
	require.NoError(p.t, err)
	return decode[events.Reply](p.t, answer.Data)
}

// accepted is ask for a request that must not be refused. It returns the job's id.
func (p producer) accepted(id, request string) string {
	p.t.Helper()
	reply := p.ask(id, request)
	require.Nil(p.t, reply.Error)
	return reply.JobID
}

// last returns the newest message on a subject, or nil.
func (p producer) last(stream, subject string) []byte {
	p.t.Helper()
	s, err := p.js.Stream(p.t.Context(), stream)
	require.NoError(p.t, err)
	msg, err := s.GetLastMsgForSubject(p.t.Context(), subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil
	}
	require.NoError(p.t, err)
	return msg.Data
}

// replies names the tenant's stream of answers, on a server without accounts.
func (p producer) replies() string {
	return strings.TrimSuffix("TRIPLANE_REPLIES_"+p.tenant, "_"+events.DefaultTenant)
}

// stored waits for an answer to be in its stream.
func (p producer) stored(id string) events.Reply {
	p.t.Helper()
	var data []byte
	p.w.Eventually("the answer to "+id+" is stored", func() bool {
		data = p.last(p.replies(), events.ReplySubject(p.tenant, id))
		return data != nil
	})
	return decode[events.Reply](p.t, data)
}

// statuses subscribes as a dashboard does.
func (p producer) statuses() (next func() events.Status) {
	consumer, err := p.js.OrderedConsumer(p.t.Context(), "TRIPLANE_STATUS", jetstream.OrderedConsumerConfig{
		FilterSubjects: []string{events.StatusSubjects(p.tenant)}, DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy,
	})
	require.NoError(p.t, err)
	messages, err := consumer.Messages()
	require.NoError(p.t, err)
	p.t.Cleanup(messages.Stop)
	return func() events.Status {
		ctx, cancel := context.WithTimeout(p.t.Context(), p.w.Patience)
		defer cancel()
		msg, err := messages.Next(jetstream.NextContext(ctx))
		require.NoError(p.t, err)
		return decode[events.Status](p.t, msg.Data())
	}
}

func decode[T any](t *testing.T, data []byte) (document T) {
	t.Helper()
	require.NoError(t, json.Unmarshal(data, &document), "%s", data)
	return document
}
