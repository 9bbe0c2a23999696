package bus

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/triplane-run/triplane/internal/telemetry"
)

// A message for a Direct queue is first handed to one of its readers by core NATS, which spares the synced writes
// of storing it and of removing it again. Its sender waits until it has been handled, and otherwise stores it.

const (
	// directPrefix takes the place of "triplane." in the subject of such a message.
	directPrefix = "triplane.direct."
	// declinedHeader marks the answer of a reader that leaves the message to the queue.
	declinedHeader = "Triplane-Declined"
	// directSlots bounds the messages of one queue that a process holds in this way.
	directSlots = 256
	// detour is how long a sender stores everything after a reader left it waiting. A frozen process goes on
	// getting its share of what is handed over, but asks the queue for nothing.
	detour = 30 * time.Second
)

// Directly is the subject on which a message is handed over.
func Directly(subject string) string { return directPrefix + strings.TrimPrefix(subject, "triplane.") }

// Hand gives a message to a reader of its queue, and returns the answer, which may be empty. If it reports false the
// caller is to store the message, which may have been handled all the same.
func (b *Bus) Hand(ctx context.Context, subject string, data []byte, patience time.Duration) (answer []byte, handled bool) {
	if since := b.leftWaiting.Load(); since != nil && time.Since(*since) < detour || !b.Conn.IsConnected() {
		return nil, false
	}
	call, cancel := b.Within(ctx, patience)
	defer cancel()
	reply, err := b.Conn.RequestWithContext(call, Directly(subject), data)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		b.leftWaiting.Store(new(time.Now()))
	}
	if err != nil || reply.Header.Get(declinedHeader) != "" {
		return nil, false
	}
	return reply.Data, true
}

// takeDirect handles what is handed over for a queue, until stop is called. That waits for the handlers.
func (b *Bus) takeDirect(ctx context.Context, queue Queue, handle Handler) (stop func(), _ error) {
	var taking sync.RWMutex
	busy := make(chan struct{}, directSlots)
	filter := cmp.Or(queue.Filter, streamConfigs[queue.Stream].Subjects[0])
	subscription, err := b.Conn.QueueSubscribe(Directly(filter), queue.Name, func(msg *nats.Msg) {
		select {
		case busy <- struct{}{}:
		default:
			b.conclude(msg, false)
			return
		}
		go func() {
			defer func() { <-busy }()
			taking.RLock()
			defer taking.RUnlock()
			b.deliverDirect(ctx, queue, msg, handle)
		}()
	})
	return func() {
		_ = subscription.Unsubscribe() // fails only once the bus is closed
		taking.Lock()
		defer taking.Unlock()
	}, err
}

func (b *Bus) deliverDirect(ctx context.Context, queue Queue, msg *nats.Msg, handle Handler) {
	if ctx.Err() != nil || queue.Stream == Work && !b.flows(ctx, queue) {
		b.conclude(msg, false)
		return
	}
	m := Message{
		Subject: "triplane." + strings.TrimPrefix(msg.Subject, directPrefix), Data: msg.Data,
		Stored: time.Now(), Deliveries: 1, handed: msg,
	}
	err := b.unlessHopeless(ctx, m, Safely(func() error { return handle(ctx, m) }))
	b.conclude(msg, err == nil)
	telemetry.Handled(string(queue.Stream))
}

// flows reports whether a message that was stored now would be delivered at once. If not, none may go round the
// queue: it would overtake the others, or do what a backup has paused.
func (b *Bus) flows(ctx context.Context, queue Queue) bool {
	info, err := b.queueInfo(ctx, queue)
	return err == nil && !info.Paused && info.NumPending == 0
}

// conclude tells a sender who has had no answer whether the message was handled.
func (b *Bus) conclude(msg *nats.Msg, handled bool) {
	if !isInbox(msg.Reply) {
		return
	}
	reply := &nats.Msg{Subject: msg.Reply}
	if !handled {
		reply.Header = nats.Header{declinedHeader: {"true"}}
	}
	_ = b.Conn.PublishMsg(reply) // without it the sender stores the message
}
