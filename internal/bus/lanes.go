package bus

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/pkg/events"
)

// Tally counts the messages on each subject that a filter matches. It costs by the subject, not by the message.
func (b *Bus) Tally(ctx context.Context, name Stream, filter string) (map[string]uint64, error) {
	return acrossElection(ctx, b, passing, func(ctx context.Context) (map[string]uint64, error) {
		// Info writes to its handle, so this takes one of its own.
		stream, err := b.js.Stream(ctx, string(name))
		if err != nil || stream.CachedInfo().State.Msgs == 0 {
			return nil, err
		}
		info, err := stream.Info(ctx, jetstream.WithSubjectFilter(filter))
		if err != nil {
			return nil, err
		}
		return info.State.Subjects, nil
	})
}

// At returns the message with a sequence, or nil.
func (b *Bus) At(ctx context.Context, stream Stream, sequence uint64) (*jetstream.RawStreamMsg, error) {
	return b.get(ctx, stream, func(ctx context.Context, s jetstream.Stream) (*jetstream.RawStreamMsg, error) {
		return s.GetMsg(ctx, sequence)
	})
}

// Erase removes a message, unless another process already has.
func (b *Bus) Erase(ctx context.Context, stream Stream, sequence uint64) error {
	_, err := b.get(ctx, stream, func(ctx context.Context, s jetstream.Stream) (*jetstream.RawStreamMsg, error) {
		return nil, s.DeleteMsg(ctx, sequence)
	})
	if errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) {
		// The client does not tell one cause from another.
		if left, err := b.At(ctx, stream, sequence); left == nil {
			return err
		}
	}
	return err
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

// ErrNoRoom is the cause of a Later that is no fault: the message makes way for others.
var ErrNoRoom = errors.New("its tenant has many others waiting")
