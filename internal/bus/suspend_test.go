package bus_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
)

func TestResumeWaitsForAConsumerThatIsOnItsWay(t *testing.T) {
	t.Parallel()
	b, queue := bustest.Start(t).Connect(), bus.Queue{Stream: bus.Statuses, Name: "late"}
	calls, err := b.Conn.SubscribeSync("$JS.API.CONSUMER.PAUSE.>")
	require.NoError(t, err)
	resumed := make(chan error)
	go func() { resumed <- b.Resume(t.Context(), queue) }()
	for range 2 { // the second call shows that the first found nothing
		_, err = calls.NextMsg(time.Minute)
		require.NoError(t, err)
	}
	js := bustest.JetStream(t, b.Conn)
	_, err = js.CreateConsumer(t.Context(), string(queue.Stream), jetstream.ConsumerConfig{Durable: queue.Name})
	require.NoError(t, err)
	require.NoError(t, bustest.Receive(t, resumed))
}
