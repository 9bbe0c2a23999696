package bus_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/pkg/events"
)

var seals = bus.WorkQueue(events.PhaseSeal)

const sealSubject = "triplane.work.seal.test"

// noting returns a handler that passes each body on, and then does the rest.
func noting(rest func(context.Context) error) (bus.Handler, <-chan string) {
	bodies := make(chan string, 64)
	return bus.Decoded(func(ctx context.Context, body string) error {
		bodies <- body
		return rest(ctx)
	}), bodies
}

func succeed(context.Context) error { return nil }

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestAMessageComesAgainAfterAnError(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t).Connect()
	var tries atomic.Int32
	consume(t, b, seals, func(context.Context, bus.Message) error {
		if tries.Add(1) < 3 {
			return errors.New("not yet")
		}
		return nil
	})
	publish(t, b, sealSubject, "one")
	bustest.AwaitEmpty(t, b, bus.Work)
	assert.EqualValues(t, 3, tries.Load())
}

func TestASlowHandlerKeepsItsMessageAndTakesNoOther(t *testing.T) {
	t.Parallel()
	server := bustest.Start(t)
	b := server.Connect()
	slow, taken := noting(func(ctx context.Context) error {
		bus.Pause(ctx, bus.AckWait+b.Slack+2*time.Second)
		return nil
	})
	consume(t, b, seals, slow)
	publish(t, b, sealSubject, "one")
	publish(t, b, sealSubject, "two")
	assert.Equal(t, "one", bustest.Receive(t, taken))

	quick, left := noting(succeed)
	consume(t, server.Connect(), seals, quick)
	assert.Equal(t, "two", bustest.Receive(t, left))
	bustest.AwaitEmpty(t, b, bus.Work)
	assert.Empty(t, left)
	assert.Empty(t, taken)
}

func TestAnUnfinishedMessageGoesToAnother(t *testing.T) {
	t.Parallel()
	for _, end := range []string{"crash", "shutdown"} {
		t.Run(end, func(t *testing.T) {
			t.Parallel()
			server := bustest.Start(t)
			first := server.ConnectHasty()
			hanging, taken := noting(hang)
			stop := consume(t, first, seals, hanging)
			publish(t, server.Connect(), sealSubject, "one")
			bustest.Receive(t, taken)
			if end == "crash" {
				first.Close()
			}
			stop()

			handler, again := noting(succeed)
			consume(t, server.ConnectHasty(), seals, handler)
			assert.Equal(t, "one", bustest.Receive(t, again))
		})
	}
}

func TestConsumeWaitsForAServerThatIsAway(t *testing.T) {
	t.Parallel()
	server := bustest.Start(t)
	b := server.ConnectHasty()
	handler, bodies := noting(succeed)
	server.Stop()
	consume(t, b, seals, handler)
	for _, body := range []string{"before it began", "as it waited"} {
		_, err := b.End(t.Context(), bus.Work)
		require.Error(t, err, "the server is away for longer than a call lasts")
		server.Resume()
		publish(t, server.Connect(), sealSubject, body)
		assert.Equal(t, body, bustest.Receive(t, bodies))
		bustest.AwaitEmpty(t, b, bus.Work)
		server.Stop()
	}
}

func TestConsumeReturnsARefusal(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t).Connect()
	handler, bodies := noting(succeed)
	consume(t, b, seals, handler)
	publish(t, b, sealSubject, "taken")
	bustest.Receive(t, bodies)
	err := b.Consume(t.Context(), bus.Queue{Stream: bus.Work, Name: "rival", Filter: seals.Filter}, 1, nil)
	require.ErrorContains(t, err, "open the consumer rival of TRIPLANE_WORK")
}
