package bus_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestAHopelessMessageIsBuriedAndCanBeReplayed(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func() error{
		"error": func() error { return bus.Hopeless(errors.New("the cause")) },
		"panic": func() error { panic("the cause") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := bustest.Start(t).Connect()
			var mended atomic.Bool
			handler, bodies := noting(func(context.Context) error {
				if mended.Load() {
					return nil
				}
				return fail()
			})
			consume(t, b, seals, handler)
			publish(t, b, sealSubject, "one")
			bustest.AwaitEmpty(t, b, bus.Work)
			letters, err := b.DeadLetters(t.Context())
			require.NoError(t, err)
			require.Len(t, letters, 1)
			assert.Equal(t, sealSubject, letters[0].Subject)
			assert.Contains(t, letters[0].Error, "the cause")

			mended.Store(true)
			require.NoError(t, b.Replay(t.Context(), letters[0].ID))
			assert.Equal(t, []string{"one", "one"}, []string{bustest.Receive(t, bodies), bustest.Receive(t, bodies)})
			var refusal *events.Error
			require.ErrorAs(t, b.Replay(t.Context(), letters[0].ID), &refusal)
			assert.Equal(t, events.NotFound, refusal.Code)
		})
	}
}

// deadStream returns the stream, with so many letters of a size added.
func deadStream(t *testing.T, b *bus.Bus, letters, size int) jetstream.Stream {
	t.Helper()
	for range letters {
		_, err := bus.Publish(t.Context(), b, "triplane.dead.letter", events.DeadLetter{Data: make([]byte, size)})
		require.NoError(t, err)
	}
	js := bustest.JetStream(t, b.Conn)
	stream, err := js.Stream(t.Context(), string(bus.DeadLetters))
	require.NoError(t, err)
	return stream
}

func TestGarbageCrowdsOutNoLetterAndAFullStreamHoldsUpNoQueue(t *testing.T) {
	t.Parallel()
	const large = 7 << 20
	b := bustest.Start(t).Connect()
	consume(t, b, seals, bus.Decoded(func(_ context.Context, body string) error {
		if strings.HasPrefix(body, "garbage") {
			return bus.Garbage(errors.New("unanswerable"))
		}
		return bus.Hopeless(errors.New("the cause"))
	}))
	die := func(body string) jetstream.StreamState {
		publish(t, b, sealSubject, body)
		bustest.AwaitEmpty(t, b, bus.Work)
		return deadStream(t, b, 0, 0).CachedInfo().State
	}
	state := die(strings.Repeat("garbage", 10_000))
	assert.EqualValues(t, 1, state.Msgs)
	assert.Less(t, state.Bytes, uint64(2<<10))

	deadStream(t, b, 9, large)
	assert.EqualValues(t, 10, die("garbage").LastSeq)

	state = die(strings.Repeat("x", large))
	assert.Equal(t, []uint64{3, 11}, []uint64{state.FirstSeq, state.LastSeq})
}

func TestAnEarlierReleasesLettersGetBoundsAndAnOperatorsStay(t *testing.T) {
	t.Parallel()
	server := bustest.Start(t)
	b := server.Connect()
	js := bustest.JetStream(t, b.Conn)
	upgrade := func(most int64, letters int) *jetstream.StreamInfo {
		config := deadStream(t, b, 0, 0).CachedInfo().Config
		config.MaxMsgs, config.MaxBytes = most, -1
		_, err := js.UpdateStream(t.Context(), config)
		require.NoError(t, err)
		deadStream(t, b, letters, 7<<20)
		return deadStream(t, server.Connect(), 0, 0).CachedInfo()
	}
	own := upgrade(5, 0).Config
	assert.Equal(t, []int64{5, -1}, []int64{own.MaxMsgs, own.MaxBytes})

	old := upgrade(-1, 10)
	assert.EqualValues(t, 10, old.State.Msgs, "more than the usual bound, and all kept")
	assert.Equal(t, []int64{bus.MostDeadLetters, int64(old.State.Bytes)}, []int64{old.Config.MaxMsgs, old.Config.MaxBytes})
}
