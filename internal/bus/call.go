package bus

import (
	"context"

	"github.com/nats-io/nats.go"

	"github.com/triplane-run/triplane/pkg/events"
)

// Notify sends body by core NATS: at once, and to whoever listens just then.
func Notify[T any](b *Bus, subject string, body T) error {
	data, err := events.Encode(body)
	if err != nil {
		return err
	}
	return b.Conn.Publish(subject, data)
}

// Listen hears each Notify on a subject, in order, until ctx ends. Of those who listen in one group, only
// one hears it.
func Listen[T any](ctx context.Context, b *Bus, subject, group string, hear func(T)) error {
	subscription, err := b.Conn.QueueSubscribe(subject, group, func(msg *nats.Msg) {
		if body, err := events.Decode[T](msg.Data); err == nil {
			hear(body)
		}
	})
	if err == nil {
		context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() })
	}
	return err
}

// Call puts a question to a worker by core NATS.
func Call[Answer, Question any](ctx context.Context, b *Bus, subject string, question Question) (Answer, error) {
	var none Answer
	data, err := events.Encode(question)
	if err != nil {
		return none, err
	}
	reply, err := b.Conn.RequestWithContext(ctx, subject, data)
	if err != nil {
		return none, err
	}
	return events.Decode[Answer](reply.Data)
}

// Serve answers each Call and Notify on a subject, in a goroutine of its own, until the bus is closed.
func Serve[Answer, Question any](b *Bus, subject string, answer func(Question) Answer) error {
	return serve(b, subject, "", answer)
}

// ServeShared is Serve for a subject on which each question needs only one of the processes that serve it.
func ServeShared[Answer, Question any](b *Bus, subject string, answer func(Question) Answer) error {
	return serve(b, subject, "shared", answer)
}

func serve[Answer, Question any](b *Bus, subject, group string, answer func(Question) Answer) error {
	_, err := b.Conn.QueueSubscribe(subject, group, func(msg *nats.Msg) {
		go func() {
			err := Safely(func() error {
				question, err := events.Decode[Question](msg.Data)
				if err != nil {
					return err
				}
				if reply := answer(question); isInbox(msg.Reply) {
					return Notify(b, msg.Reply, reply)
				}
				return nil
			})
			if err != nil && !b.Conn.IsClosed() {
				b.Log.Warn().Err(err).Str("subject", subject).Msg("could not answer")
			}
		}()
	})
	return err
}
