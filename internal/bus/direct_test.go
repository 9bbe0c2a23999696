package bus_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

func hand(t *testing.T, b *bus.Bus, subject, body string) bool {
	_, handled := b.Hand(t.Context(), subject, []byte(body), bustest.Patience)
	return handled
}

// awaitReader returns once what is handed over on a subject is taken.
func awaitReader(t *testing.T, b *bus.Bus, subject string) {
	t.Helper()
	require.Eventually(t, func() bool { return hand(t, b, subject, "") }, bustest.Patience, time.Millisecond)
}

func ask(t *testing.T, b *bus.Bus, subject, body string) work.Verdict {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), bustest.Patience)
	defer cancel()
	verdict, err := bus.Ask(ctx, b, subject, body)
	require.NoError(t, err)
	return verdict
}

func TestARequestIsStoredIfItsReaderFailsIt(t *testing.T) {
	t.Parallel()
	b, subject := bustest.Start(t).Connect(), bus.InboxSubject(newRef())
	consume(t, b, bus.RequestQueue, func(_ context.Context, m bus.Message) error {
		if body, _ := events.Decode[string](m.Data); body == "hard" && m.Handed() {
			return errors.New("not now")
		}
		assert.Equal(t, subject, m.Subject)
		return bus.Answer(b, m, work.Verdict{Proceed: m.Handed()})
	})
	awaitReader(t, b, subject)
	assert.False(t, ask(t, b, subject, "hard").Proceed, "the verdict is on the stored one")
}

func TestASenderGoesRoundAReaderThatIsFrozen(t *testing.T) {
	t.Parallel()
	b, subject := bustest.Start(t).ConnectHasty(), bus.InboxSubject(newRef())
	frozen, err := b.Conn.SubscribeSync(bus.Directly(subject))
	require.NoError(t, err)
	consume(t, b, bus.Queue{Stream: bus.Inbox, Name: "test"}, func(_ context.Context, m bus.Message) error {
		return bus.Answer(b, m, work.Verdict{Proceed: true})
	})
	for range 3 {
		assert.True(t, ask(t, b, subject, "request").Proceed)
	}
	lost, _, err := frozen.Pending()
	require.NoError(t, err)
	assert.Equal(t, 1, lost)
}

func TestNoTurnIsHandedPastABacklogOrAPause(t *testing.T) {
	t.Parallel()
	b, queue := bustest.Start(t).Connect(), bus.WorkQueue(events.PhaseClean)
	subject := work.Item{Job: newRef(), Phase: events.PhaseClean, Turn: 1}.Subject()
	stuck, release := context.WithCancel(t.Context())
	defer release()
	consume(t, b, queue, func(_ context.Context, m bus.Message) error {
		if !m.Handed() {
			<-stuck.Done()
		}
		return nil
	})
	awaitReader(t, b, subject)

	require.NoError(t, b.Suspend(t.Context(), queue, time.Minute))
	assert.False(t, hand(t, b, subject, "during a backup"))
	require.NoError(t, b.Resume(t.Context(), queue))
	assert.True(t, hand(t, b, subject, "after it"))

	publish(t, b, subject, "takes the only slot")
	publish(t, b, subject, "waits")
	// The consumer learns of a message a moment after the stream has it.
	require.Eventually(t, func() bool { return !hand(t, b, subject, "would overtake") }, bustest.Patience, time.Millisecond)
	release()
	awaitReader(t, b, subject)
}
