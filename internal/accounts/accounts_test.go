package accounts_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

// follow gives "subject data" of each job's latest status, and then of each change.
func follow(t *testing.T, js jetstream.JetStream) <-chan string {
	t.Helper()
	consumer, err := js.OrderedConsumer(t.Context(), string(bus.Statuses), jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy, FilterSubjects: []string{"triplane.status.>"},
	})
	require.NoError(t, err)
	seen := make(chan string, 64)
	reading, err := consumer.Consume(func(msg jetstream.Msg) { seen <- msg.Subject() + " " + string(msg.Data()) })
	require.NoError(t, err)
	t.Cleanup(reading.Stop)
	return seen
}

func listen(t *testing.T, conn *nats.Conn, subject string) <-chan *nats.Msg {
	t.Helper()
	heard := make(chan *nats.Msg, 64)
	_, err := conn.ChanSubscribe(subject, heard)
	require.NoError(t, err)
	require.NoError(t, conn.Flush())
	return heard
}

func TestALateSubscriberGetsItsTenantsLatestStatusesAndThenChanges(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, change := range [][2]string{{"acme.a", "1"}, {"globex.x", "1"}, {"acme.b", "1"}, {"acme.a", "2"}} {
		w.store("triplane.status."+change[0], change[1])
	}
	var feeds []<-chan string
	for _, user := range []string{producer, dashboard} {
		js := w.client(user)
		w.awaitMirrored(js, bus.Statuses, "triplane.status.acme.a", "2")
		feed := follow(t, js)
		assert.Equal(t, "triplane.status.acme.b 1", bustest.Receive(t, feed))
		assert.Equal(t, "triplane.status.acme.a 2", bustest.Receive(t, feed))
		feeds = append(feeds, feed)
	}
	plain := listen(t, w.client(dashboard).Conn(), "triplane.status.acme.>")
	_, err := w.all.Store(t.Context(), &nats.Msg{Subject: "triplane.status.acme.b", Data: []byte("stale")}, bus.After(0))
	require.ErrorIs(t, err, bus.ErrConflict)
	for _, revision := range []string{"2", "3"} {
		w.store("triplane.status.globex.x", revision)
		w.store("triplane.status.acme.b", revision)
		for _, feed := range feeds {
			assert.Equal(t, "triplane.status.acme.b "+revision, bustest.Receive(t, feed))
		}
		assert.Equal(t, revision, string(bustest.Receive(t, plain).Data))
	}

	other := w.client(otherDashboard)
	w.awaitMirrored(other, bus.Statuses, "triplane.status.globex.x", "3")
	w.awaitMirrored(other, bus.Statuses, "triplane.status.acme.*", "")

	require.NoError(t, w.service("cleanup").PurgeMirrored(t.Context(), events.Ref{Tenant: "acme", ID: "a"}))
	require.NoError(t, w.service("cleanup").PurgeMirrored(t.Context(), events.Ref{Tenant: "initech", ID: "a"}))
	for _, user := range []string{producer, dashboard} {
		w.awaitMirrored(w.client(user), bus.Statuses, "triplane.status.acme.a", "")
		w.awaitMirrored(w.client(user), bus.Statuses, "triplane.status.acme.b", "3")
	}
}

// The server stops sending to a mirror that does not answer its flow control, which has to cross accounts.
func TestAMirrorKeepsUpWithMoreThanOneWindow(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for n := range 16 {
		w.store("triplane.status.acme.a", fmt.Sprintf("%0500000d", n))
	}
	w.store("triplane.status.acme.a", "last")
	w.awaitMirrored(w.client(dashboard), bus.Statuses, "triplane.status.acme.a", "last")
}

func TestAProducerHearsItsRepliesAndReadsThemLater(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	js := w.client(producer)
	live := listen(t, js.Conn(), "triplane.reply.acme.>")
	for _, subject := range []string{"triplane.claim.acme.r", "triplane.reply.globex.r", "triplane.reply.acme.r"} {
		w.store(subject, subject)
	}
	assert.Equal(t, "triplane.reply.acme.r", string(bustest.Receive(t, live).Data))
	w.awaitMirrored(js, bus.Replies, "triplane.reply.acme.r", "triplane.reply.acme.r")
	replies, err := js.Stream(t.Context(), string(bus.Replies))
	require.NoError(t, err)
	assert.EqualValues(t, 1, replies.CachedInfo().State.Msgs)

	var names []string
	for name := range w.client(dashboard).StreamNames(t.Context()).Name() {
		names = append(names, name)
	}
	assert.Equal(t, []string{string(bus.Statuses)}, names)
}

func TestHeadersOfASubmissionReachNoOtherTenant(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	submit := func(js jetstream.JetStream, tenant string, header nats.Header) (*jetstream.PubAck, error) {
		return js.PublishMsg(t.Context(), &nats.Msg{Subject: events.SubmitSubject(tenant), Data: []byte("{}"), Header: header})
	}
	acme, globex := w.client(producer), w.client(otherProducer)
	for tenant, js := range map[string]jetstream.JetStream{"acme": acme, "globex": globex} {
		ack, err := submit(js, tenant, nats.Header{"Nats-Msg-Id": {"1"}})
		require.NoError(t, err)
		assert.Equal(t, &jetstream.PubAck{Stream: string(bus.SubmissionsOf(tenant)), Sequence: 1}, ack, "one tenant's id is not another's")
	}
	for _, header := range []nats.Header{
		{"Nats-Rollup": {"all"}},
		{"Nats-Expected-Stream": {string(bus.SubmissionsOf("globex"))}},
		{"Nats-Expected-Last-Subject-Sequence": {"1"}, "Nats-Expected-Last-Subject-Sequence-Subject": {"triplane.submit.globex"}},
		{"Nats-Schedule": {"@every 1s"}, "Nats-Schedule-Target": {"triplane.submit.globex"}},
	} {
		_, err := submit(acme, "acme", header)
		var refusal *jetstream.APIError
		require.ErrorAs(t, err, &refusal, "%v", header)
	}
	assert.EqualValues(t, 1, w.count(bus.SubmissionsOf("acme")))
	assert.EqualValues(t, 1, w.count(bus.SubmissionsOf("globex")))
}

func TestATenantCannotFillTheStore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	js := w.client(producer)
	var err error
	stored := -1
	for request := make([]byte, 1_000_000); err == nil && stored < 100; stored++ {
		_, err = js.Publish(t.Context(), "triplane.submit.acme", request)
	}
	require.ErrorContains(t, err, "maximum bytes exceeded")
	assert.EqualValues(t, stored, w.count(bus.SubmissionsOf("acme")), "what was acknowledged is kept")
	_, err = w.client(otherProducer).Publish(t.Context(), "triplane.submit.globex", nil)
	require.NoError(t, err)

	for n := 0; err == nil && n < 300; n++ {
		_, err = js.CreateConsumer(t.Context(), string(bus.Statuses), jetstream.ConsumerConfig{Name: fmt.Sprint("c", n), Durable: fmt.Sprint("c", n), MemoryStorage: true})
	}
	require.ErrorContains(t, err, "maximum consumers")
	follow(t, w.client(dashboard))
}

// The server writes an answer to whatever reply subject it is given, and pushes to whatever a consumer names.
func TestAnswersAndDeliveriesStayInTheirAccount(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.store("triplane.status.acme.a", "1")
	targets := map[string]bus.Stream{
		"triplane.log.acme.a": bus.JobLog, "triplane.inbox.acme.a": bus.Inbox, "triplane.setting.token.acme.t": bus.Settings,
		"triplane.submit.globex": bus.SubmissionsOf("globex"),
	}
	for user, subject := range map[string]string{
		"executor": "triplane.lease.e", producer: "triplane.submit.acme", dashboard: "$JS.API.STREAM.INFO.TRIPLANE_STATUS",
	} {
		conn := w.client(user).Conn()
		for target := range targets {
			require.NoError(t, conn.PublishRequest(subject, target, nil))
		}
		// Answers come in order, so after this one the others have gone wherever they go.
		answer := listen(t, conn, bus.InboxOf(user)+".last")
		require.NoError(t, conn.PublishRequest(subject, bus.InboxOf(user)+".last", nil))
		bustest.Receive(t, answer)
	}

	js := w.client(dashboard)
	w.awaitMirrored(js, bus.Statuses, "triplane.status.acme.a", "1")
	pushed := listen(t, js.Conn(), "_INBOX.pushed")
	for _, target := range []string{"triplane.submit.acme", "triplane.inbox.acme.a", "_INBOX.pushed"} {
		_, err := js.CreatePushConsumer(t.Context(), string(bus.Statuses), jetstream.ConsumerConfig{DeliverSubject: target})
		require.NoError(t, err)
	}
	bustest.Receive(t, pushed)

	for _, stream := range targets {
		assert.Zero(t, w.count(stream), stream)
	}
	assert.EqualValues(t, len(targets)+1, w.count(bus.SubmissionsOf("acme")), "the producer's own, and none of the dashboard's")
}

func TestAVerdictGoesToAnExecutorsInboxAndNowhereElse(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	scheduler, executor := w.service("scheduler"), w.service("executor")
	require.NoError(t, executor.AwaitProvision(t.Context()))
	bustest.Go(t, func(ctx context.Context) error {
		return scheduler.Consume(ctx, bus.Queue{Stream: bus.Reports, Name: "scheduler"}, 1, func(_ context.Context, m bus.Message) error {
			return bus.Answer(scheduler, m, work.Verdict{Proceed: bus.FromExecutor(m.Subject)})
		})
	})
	job := events.Ref{Tenant: "acme", ID: events.NewID()}
	_, err := executor.Store(t.Context(), &nats.Msg{Subject: bus.ProgressSubject(job), Header: nats.Header{"Triplane-Reply": {job.LogSubject()}}})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), bustest.Patience)
	defer cancel()
	verdict, err := bus.Ask(ctx, executor, bus.ProgressSubject(job), "progress")
	require.NoError(t, err)
	assert.True(t, verdict.Proceed)
	assert.Zero(t, w.count(bus.JobLog))

	_, err = bus.Call[struct{}](ctx, scheduler, "triplane.offer.gone", struct{}{})
	require.ErrorIs(t, err, nats.ErrNoResponders, "a dead executor is not waited for")
}

func TestProvisioningRemakesAMirrorThatIsAheadOfItsStream(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	js := w.client(dashboard)
	for _, revision := range []string{"1", "2"} {
		w.store("triplane.status.acme.a", revision)
	}
	w.awaitMirrored(js, bus.Statuses, "triplane.status.acme.a", "2")
	all := bustest.JetStream(t, w.all.Conn)
	require.NoError(t, all.DeleteStream(t.Context(), string(bus.Statuses)))
	require.NoError(t, w.all.Provision(t.Context(), plan))
	w.store("triplane.status.acme.b", "1")
	w.awaitMirrored(js, bus.Statuses, "triplane.status.acme.b", "1")
	w.awaitMirrored(js, bus.Statuses, "triplane.status.acme.a", "")
}
