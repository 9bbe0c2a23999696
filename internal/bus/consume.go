package bus

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/pkg/events"
)

// Queue is a durable consumer. Any number of processes may read it.
type Queue struct {
	Stream Stream
	Name   string
	Filter string
}

// WorkQueue holds the work of one phase.
func WorkQueue(phase events.Phase) Queue {
	return Queue{Stream: Work, Name: string(phase), Filter: "triplane.work." + string(phase) + ".>"}
}

// AckWait is how soon a dead handler's message goes to another. A live one keeps saying that it works.
const AckWait = 4 * time.Second

// Message is a delivery.
type Message struct {
	Subject string
	Data    []byte
	header  nats.Header
}

// Handler must be idempotent: a message can come twice. After nil the message is gone. After an error it
// comes again, unless the error is Hopeless.
type Handler func(context.Context, Message) error

// Hopeless marks an error that trying again cannot mend. The message becomes a dead letter.
func Hopeless(err error) error { return hopeless{err} }

type hopeless struct{ error }

func (h hopeless) Unwrap() error { return h.error }

// Decoded makes a Handler of a function that takes the body of the envelope.
func Decoded[T any](handle func(context.Context, T) error) Handler {
	return func(ctx context.Context, m Message) error {
		body, err := events.Decode[T](m.Data)
		if err != nil {
			return Hopeless(err)
		}
		return handle(ctx, body)
	}
}

// Consume handles a queue's messages, so many at a time, until ctx ends and the handlers have returned.
func (b *Bus) Consume(ctx context.Context, queue Queue, slots int, handle Handler) error {
	consumer, err := b.open(ctx, queue)
	if consumer == nil {
		return err
	}
	var handlers sync.WaitGroup
	defer handlers.Wait()
	busy := make(chan struct{}, slots)
	for {
		// A message is fetched only for a free slot, so none waits here while another process is idle.
		select {
		case busy <- struct{}{}:
		case <-ctx.Done():
			return nil
		}
		msg := b.fetch(ctx, consumer)
		if msg == nil {
			return nil
		}
		handlers.Go(func() {
			defer func() { <-busy }()
			b.deliver(ctx, msg, handle)
		})
	}
}

// open waits for a server that is away. It returns no consumer if the server refuses, or ctx ends first.
func (b *Bus) open(ctx context.Context, queue Queue) (jetstream.Consumer, error) {
	for {
		call, cancel := context.WithTimeout(ctx, callTimeout)
		consumer, err := b.js.CreateOrUpdateConsumer(call, string(queue.Stream), jetstream.ConsumerConfig{
			Durable: queue.Name, FilterSubject: queue.Filter, AckWait: AckWait, MaxAckPending: -1,
		})
		cancel()
		if err == nil {
			return consumer, nil
		}
		if api, ok := errors.AsType[*jetstream.APIError](err); ok && api.Code < http.StatusInternalServerError {
			return nil, fmt.Errorf("open the consumer %s of %s: %w", queue.Name, queue.Stream, err)
		}
		if !Pause(ctx, 200*time.Millisecond) {
			return nil, nil
		}
		b.Log.Warn().Err(err).Str("consumer", queue.Name).Msg("will try again")
	}
}

// fetch returns nil only when ctx has ended.
func (b *Bus) fetch(ctx context.Context, consumer jetstream.Consumer) jetstream.Msg {
	for ctx.Err() == nil {
		// A server that restarts forgets a pull, so each is short.
		pull, cancel := context.WithTimeout(ctx, callTimeout)
		msg, err := consumer.Next(jetstream.FetchContext(pull))
		cancel()
		if err == nil {
			return msg
		}
		if !errors.Is(err, nats.ErrTimeout) && !errors.Is(err, context.DeadlineExceeded) {
			b.Log.Debug().Err(err).Msg("fetch failed")
			Pause(ctx, 200*time.Millisecond)
		}
	}
	return nil
}

func (b *Bus) deliver(ctx context.Context, msg jetstream.Msg, handle Handler) {
	err := working(msg, func() error {
		return handle(ctx, Message{Subject: msg.Subject(), Data: msg.Data(), header: msg.Headers()})
	})
	if _, ok := errors.AsType[hopeless](err); ok {
		b.Log.Error().Err(err).Str("subject", msg.Subject()).Msg("dead letter")
		err = b.bury(ctx, msg, err)
	}
	// If one of these is lost the message comes again, which a handler must allow for anyway.
	switch {
	case err == nil:
		_ = msg.Ack()
	case ctx.Err() != nil:
		_ = msg.Nak()
	default:
		b.Log.Warn().Err(err).Str("subject", msg.Subject()).Msg("will try again")
		_ = msg.NakWithDelay(retryDelay(msg))
	}
}

// working keeps a message from being delivered elsewhere while do runs. A panic is one message's
// fault, and must not take down every job with it.
func working(msg jetstream.Msg, do func() error) (err error) {
	ctx, done := context.WithCancel(context.Background())
	defer done()
	go func() {
		for Pause(ctx, AckWait/4) {
			_ = msg.InProgress()
		}
	}()
	defer func() {
		if cause := recover(); cause != nil {
			err = Hopeless(fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
	}()
	return do()
}

func retryDelay(msg jetstream.Msg) time.Duration {
	deliveries := uint64(1)
	if meta, err := msg.Metadata(); err == nil {
		deliveries = meta.NumDelivered
	}
	return 100 * time.Millisecond << min(deliveries, 6)
}
