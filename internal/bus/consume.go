package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/triplane-run/triplane/internal/telemetry"
	"github.com/triplane-run/triplane/pkg/events"
)

// Queue is a durable consumer. Any number of processes may read it.
type Queue struct {
	Stream Stream
	Name   string
	Filter string
	// Since, if it is set, is where a new consumer starts. One that exists goes on where it was.
	Since time.Time
	// Expiry, if it is set, is how long the consumer outlasts its last reader.
	Expiry time.Duration
	// Direct says that its readers also take what Hand gives them.
	Direct bool
}

// The queues of the scheduler.
var (
	RequestQueue = Queue{Stream: Inbox, Name: "scheduler", Direct: true}
	ReportQueue  = Queue{Stream: Reports, Name: "scheduler", Direct: true}
)

// WorkQueue holds the work of one phase. It is direct for those that most jobs pass through.
func WorkQueue(phase events.Phase) Queue {
	direct := slices.Contains([]events.Phase{events.PhaseExecute, events.PhaseSeal, events.PhaseClean, events.PhaseReceipt}, phase)
	return Queue{Stream: Work, Name: string(phase), Filter: "triplane.work." + string(phase) + ".>", Direct: direct}
}

// AckWait is how soon a dead handler's message goes to another. A live one keeps saying that it works.
const AckWait = 4 * time.Second

// Consume handles a queue's messages, so many at a time, until ctx ends and the handlers have returned.
func (b *Bus) Consume(ctx context.Context, queue Queue, slots int, handle Handler) error {
	consumer, err := b.open(ctx, queue)
	if consumer == nil {
		return err
	}
	if queue.Direct {
		stop, err := b.takeDirect(ctx, queue, handle)
		if err != nil {
			return err
		}
		defer stop()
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
		msg, err := b.fetch(ctx, queue, consumer)
		if msg == nil {
			return err
		}
		handlers.Go(func() {
			defer func() { <-busy }()
			b.deliver(ctx, msg, handle)
			telemetry.Handled(string(queue.Stream))
		})
	}
}

func (b *Bus) consumer(ctx context.Context, queue Queue) (jetstream.Consumer, error) {
	// Intake has no right to the submit stream of a tenant without accounts, and a forbidden call gets no answer.
	if strings.HasPrefix(string(queue.Stream), string(Submissions)) {
		if _, err := b.stream(ctx, queue.Stream); err != nil {
			return nil, err
		}
	}
	config := jetstream.ConsumerConfig{
		Durable: queue.Name, FilterSubject: queue.Filter, AckWait: AckWait + b.Slack, MaxAckPending: -1, InactiveThreshold: queue.Expiry,
	}
	if queue.Since.IsZero() {
		return b.js.CreateOrUpdateConsumer(ctx, string(queue.Stream), config)
	}
	// A start time cannot be changed, so that of whoever came first holds.
	config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &queue.Since
	consumer, err := b.js.CreateConsumer(ctx, string(queue.Stream), config)
	if errors.Is(err, jetstream.ErrConsumerExists) {
		return b.js.Consumer(ctx, string(queue.Stream), queue.Name)
	}
	return consumer, err
}

// open waits for a server that is away, and for a stream that provisioning has yet to make. It returns no
// consumer if the server refuses, or ctx ends first.
func (b *Bus) open(ctx context.Context, queue Queue) (jetstream.Consumer, error) {
	for tries := 0; ; tries++ {
		call, cancel := b.Within(ctx, callTimeout)
		consumer, err := b.consumer(call, queue)
		cancel()
		wait, level := 200*time.Millisecond, zerolog.WarnLevel
		switch {
		case err == nil:
			return consumer, nil
		case errors.Is(err, jetstream.ErrStreamNotFound):
			wait, level = 5*time.Second, zerolog.DebugLevel // as for a tenant that has no producers on NATS
		case !passing(err):
			return nil, fmt.Errorf("open the consumer %s of %s: %w", queue.Name, queue.Stream, err)
		}
		if !Pause(ctx, wait) {
			return nil, nil
		}
		if tries%25 == 0 {
			b.Log.WithLevel(level).Err(err).Str("stream", string(queue.Stream)).Str("consumer", queue.Name).Msg("will try again")
		}
	}
}

// fetch returns no message only when ctx has ended, or the server refuses the queue.
func (b *Bus) fetch(ctx context.Context, queue Queue, consumer jetstream.Consumer) (jetstream.Msg, error) {
	for failures := 0; ctx.Err() == nil; {
		// A server that restarts forgets a pull, and so does a new leader, so each is short.
		pull, cancel := b.Within(ctx, callTimeout)
		msg, err := consumer.Next(jetstream.FetchContext(pull))
		cancel()
		if err == nil {
			return msg, nil
		}
		if errors.Is(err, nats.ErrTimeout) || errors.Is(err, context.DeadlineExceeded) {
			continue
		}
		b.Log.Debug().Err(err).Msg("fetch failed")
		Pause(ctx, 200*time.Millisecond)
		// The consumer may have expired or been deleted, which looks like a server that is not ready yet.
		if failures++; failures%10 == 0 {
			if reopened, err := b.open(ctx, queue); reopened == nil {
				return nil, err
			}
		}
	}
	return nil, nil
}

func (b *Bus) deliver(ctx context.Context, msg jetstream.Msg, handle Handler) {
	m := Message{Subject: msg.Subject(), Data: msg.Data(), Header: msg.Headers(), Deliveries: 1}
	if meta, err := msg.Metadata(); err == nil {
		m.Stored, m.Deliveries = meta.Timestamp, meta.NumDelivered
	}
	err := b.unlessHopeless(ctx, m, working(msg, func() error { return handle(ctx, m) }))
	// If one of these is lost the message comes again, which a handler must allow for anyway.
	switch {
	case err == nil:
		_ = msg.Ack()
	case ctx.Err() != nil:
		_ = msg.Nak()
	case errors.Is(err, ErrNoRoom):
		_ = msg.NakWithDelay(retryDelay(m, err))
	default:
		b.Log.Warn().Err(err).Str("subject", msg.Subject()).Msg("will try again")
		_ = msg.NakWithDelay(retryDelay(m, err))
	}
}

// working keeps a message from being delivered elsewhere while do runs.
func working(msg jetstream.Msg, do func() error) error {
	ctx, done := context.WithCancel(context.Background())
	defer done()
	go func() {
		for Pause(ctx, AckWait/4) {
			_ = msg.InProgress()
		}
	}()
	return Safely(do)
}

func retryDelay(m Message, err error) time.Duration {
	if asked, ok := errors.AsType[later](err); ok {
		return asked.delay
	}
	return 100 * time.Millisecond << min(m.Deliveries, 6)
}
