package bus_test

import (
	"bytes"
	"context"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

func newRef() events.Ref { return events.Ref{Tenant: events.DefaultTenant, ID: events.NewID()} }

func publish(t *testing.T, b *bus.Bus, subject, body string) uint64 {
	t.Helper()
	sequence, err := bus.Publish(t.Context(), b, subject, body)
	require.NoError(t, err)
	return sequence
}

// consume handles one message at a time.
func consume(t *testing.T, b *bus.Bus, queue bus.Queue, handle bus.Handler) (stop func()) {
	return bustest.Go(t, func(ctx context.Context) error { return b.Consume(ctx, queue, 1, handle) })
}

func TestConditionalPublishLooksAtItsOwnSubject(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t).Connect()
	subject := newRef().LogSubject()
	first, err := bus.Publish(t.Context(), b, subject, "first", bus.After(0))
	require.NoError(t, err)
	other := publish(t, b, newRef().LogSubject(), "other")
	for _, stale := range []uint64{0, other} {
		_, err = bus.Publish(t.Context(), b, subject, "stale", bus.After(stale))
		require.ErrorIs(t, err, bus.ErrConflict)
	}
	second, err := bus.Publish(t.Context(), b, subject, "second", bus.After(first))
	require.NoError(t, err)

	var seen []uint64
	require.NoError(t, b.Each(t.Context(), bus.JobLog, subject, 0, func(msg *jetstream.RawStreamMsg) bool {
		seen = append(seen, msg.Sequence)
		return true
	}))
	assert.Equal(t, []uint64{first, second}, seen)
	last, err := b.Last(t.Context(), bus.JobLog, subject)
	require.NoError(t, err)
	assert.Equal(t, second, last.Sequence)
	end, err := b.End(t.Context(), bus.JobLog)
	require.NoError(t, err)
	assert.Equal(t, second, end)
}

func TestAskAsksUntilItHasAVerdict(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t).Connect()
	asked := 0
	consume(t, b, bus.Queue{Stream: bus.Inbox, Name: "test"}, func(_ context.Context, m bus.Message) error {
		if asked++; asked == 1 {
			return nil // as if the answer were lost
		}
		return bus.Answer(b, m, work.Verdict{Proceed: true})
	})
	ctx, cancel := context.WithTimeout(t.Context(), bustest.Patience)
	defer cancel()
	verdict, err := bus.Ask(ctx, b, bus.InboxSubject(newRef()), "may I")
	require.NoError(t, err)
	assert.True(t, verdict.Proceed)

	cancel()
	_, err = bus.Ask(ctx, b, bus.ReportSubject(newRef()), "nobody listens")
	require.ErrorIs(t, err, context.Canceled)
}

func TestCallReachesWhoeverServes(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t).Connect()
	require.NoError(t, bus.Serve(b, "double", func(n int) int { return 2 * n }))
	answer, err := bus.Call[int](t.Context(), b, "double", 21)
	require.NoError(t, err)
	assert.Equal(t, 42, answer)
	_, err = bus.Call[int](t.Context(), b, "unserved", 21)
	require.Error(t, err)
}

func TestTimersOutliveARestartAndAreNotEarly(t *testing.T) {
	t.Parallel()
	server := bustest.Start(t)
	b := server.Connect()
	soon, late := newRef(), newRef()
	at := time.Now().Truncate(time.Second).Add(1900 * time.Millisecond)
	require.NoError(t, b.SetTimer(t.Context(), soon, at))
	for range 2 {
		require.NoError(t, b.SetTimer(t.Context(), late, at.Add(time.Hour)))
	}
	server.Stop()
	server.Resume()
	b = server.Connect()

	fired := make(chan string, 8)
	consume(t, b, bus.DueTimers, func(_ context.Context, m bus.Message) error {
		body, err := events.Decode[time.Time](m.Data)
		assert.True(t, at.Equal(body))
		assert.False(t, time.Now().Before(at))
		fired <- m.Subject
		return err
	})
	job, ok := bus.JobOf(bustest.Receive(t, fired))
	assert.True(t, ok)
	assert.Equal(t, soon, job)
	require.Eventually(t, func() bool {
		var timed []events.Ref
		err := b.EachTimed(t.Context(), func(job events.Ref) bool { timed = append(timed, job); return true })
		return err == nil && slices.Equal(timed, []events.Ref{late})
	}, bustest.Patience, 10*time.Millisecond, "one timer is left, although it was set twice")
}

func TestJobOfTakesOnlyAValidTenantAndID(t *testing.T) {
	t.Parallel()
	for _, subject := range []string{"triplane.inbox", "triplane.inbox.default.short", "triplane.inbox." + events.NewID(), "triplane.inbox.a/b." + events.NewID()} {
		_, ok := bus.JobOf(subject)
		assert.False(t, ok, subject)
	}
}

func TestAPanicInAnAnswerEndsNoProcess(t *testing.T) {
	t.Parallel()
	b, log := bustest.Start(t).Connect(), make(lines, 8)
	b.Log = zerolog.New(log)
	require.NoError(t, bus.Serve(b, "divide", func(n int) int { return 84 / n }))
	require.NoError(t, bus.Notify(b, "divide", 0))
	assert.Contains(t, bustest.Receive(t, log), "divide by zero")
	answer, err := bus.Call[int](t.Context(), b, "divide", 2)
	require.NoError(t, err)
	assert.Equal(t, 42, answer)
}

// lines takes a log.
type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func TestAStreamThatComesBackShortIsNotRestored(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t).Connect()
	var empty bytes.Buffer
	_, err := b.Snapshot(t.Context(), bus.Work, &empty)
	require.NoError(t, err)
	publish(t, b, sealSubject, "lost")
	snapshot, err := b.Snapshot(t.Context(), bus.Work, io.Discard)
	require.NoError(t, err)
	require.NoError(t, b.Drop(t.Context(), bus.Work))
	require.ErrorContains(t, b.Restore(t.Context(), bus.Work, snapshot, 1, &empty), "up to message 0 of 1")
}

func TestASnapshotWithNoConfigIsRefused(t *testing.T) {
	t.Parallel()
	require.ErrorContains(t, bustest.Start(t).Connect().Restore(t.Context(), bus.JobLog, bus.Snapshot{}, 1, nil), "has no config")
}
