package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Suspend has a queue deliver nothing for a while, counted from now. What was delivered is handled still.
func (b *Bus) Suspend(ctx context.Context, queue Queue, d time.Duration) error {
	answer, err := acrossElection(ctx, b, passing, func(ctx context.Context) (*jetstream.ConsumerPauseResponse, error) {
		answer, err := b.js.PauseConsumer(ctx, string(queue.Stream), queue.Name, time.Now().Add(d))
		if errors.Is(err, jetstream.ErrConsumerNotFound) {
			if _, err = b.consumer(ctx, queue); err == nil {
				return b.js.PauseConsumer(ctx, string(queue.Stream), queue.Name, time.Now().Add(d))
			}
		}
		return answer, err
	})
	if err == nil && answer.PauseRemaining < d/2 {
		err = errors.New("this machine's clock is behind the NATS server's")
	}
	if err != nil {
		return fmt.Errorf("pause the consumer %s: %w", queue.Name, err)
	}
	return nil
}

// Resume ends what Suspend began. It waits for the consumer, since a cluster answers for a restored stream before
// it has brought back that stream's consumers.
func (b *Bus) Resume(ctx context.Context, queue Queue) error {
	ctx, cancel := b.Within(ctx, Election)
	defer cancel()
	for {
		_, err := acrossElection(ctx, b, passing, func(ctx context.Context) (*jetstream.ConsumerPauseResponse, error) {
			return b.js.ResumeConsumer(ctx, string(queue.Stream), queue.Name)
		})
		if err == nil {
			return nil
		}
		if !errors.Is(err, jetstream.ErrConsumerNotFound) || !Pause(ctx, 50*time.Millisecond) {
			return fmt.Errorf("resume the consumer %s: %w", queue.Name, err)
		}
	}
}

// Suspended reports whether a queue is so.
func (b *Bus) Suspended(ctx context.Context, queue Queue) (bool, error) {
	info, err := acrossElection(ctx, b, passing, func(ctx context.Context) (*jetstream.ConsumerInfo, error) { return b.queueInfo(ctx, queue) })
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return info.Paused, nil
}

// queueInfo asks the server how a queue stands.
func (b *Bus) queueInfo(ctx context.Context, queue Queue) (*jetstream.ConsumerInfo, error) {
	ctx, cancel := b.Within(ctx, callTimeout)
	defer cancel()
	consumer, err := b.js.Consumer(ctx, string(queue.Stream), queue.Name)
	if err != nil {
		return nil, err
	}
	return consumer.CachedInfo(), nil
}
