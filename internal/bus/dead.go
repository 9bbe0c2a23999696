package bus

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/pkg/events"
)

const deadSubject = "triplane.dead.letter"

func (b *Bus) bury(ctx context.Context, msg jetstream.Msg, cause error) error {
	_, err := Publish(ctx, b, deadSubject, events.DeadLetter{
		Time: time.Now(), Subject: msg.Subject(), Error: cause.Error(), Data: msg.Data(),
	})
	return err
}

// DeadLetters returns the messages that no handler could make sense of, oldest first.
func (b *Bus) DeadLetters(ctx context.Context) ([]events.DeadLetter, error) {
	letters := []events.DeadLetter{}
	err := b.Each(ctx, DeadLetters, deadSubject, 0, func(msg *jetstream.RawStreamMsg) bool {
		letter, err := events.Decode[events.DeadLetter](msg.Data)
		if err != nil {
			letter = events.DeadLetter{Time: msg.Time, Error: err.Error()}
		}
		letter.ID = msg.Sequence
		letters = append(letters, letter)
		return true
	})
	return letters, err
}

// Replay puts a dead letter back on its subject. If it still cannot be handled it dies again, with a new id.
func (b *Bus) Replay(ctx context.Context, id uint64) error {
	msg, err := b.Next(ctx, DeadLetters, deadSubject, max(id, 1)-1)
	if err != nil {
		return err
	}
	if msg == nil || msg.Sequence != id {
		return events.Refuse(events.NotFound, "there is no dead letter %d", id)
	}
	letter, err := events.Decode[events.DeadLetter](msg.Data)
	if err != nil {
		return fmt.Errorf("dead letter %d: %w", id, err)
	}
	if _, err := b.Store(ctx, &nats.Msg{Subject: letter.Subject, Data: letter.Data}); err != nil {
		return err
	}
	return b.streams[DeadLetters].DeleteMsg(ctx, id)
}
