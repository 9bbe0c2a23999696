package bus

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// Purge removes every message on a subject. A conditional publish then finds the subject new.
func (b *Bus) Purge(ctx context.Context, stream Stream, subject string) error {
	ctx, cancel := b.Within(ctx, callTimeout)
	defer cancel()
	s, err := b.stream(ctx, stream)
	if err == nil {
		err = s.Purge(ctx, jetstream.WithPurgeSubject(subject))
	}
	if err != nil {
		return fmt.Errorf("purge %s: %w", subject, err)
	}
	return nil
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
