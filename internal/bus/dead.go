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

// bury keeps as much of a message as fits in a letter.
func (b *Bus) bury(ctx context.Context, m Message, cause error) error {
	const envelope = 1 << 10
	letter := events.DeadLetter{Time: time.Now(), Subject: m.Subject, Error: fmt.Sprintf("%.16384s", cause), Data: m.Data}
	if room := max(0, int(b.Conn.MaxPayload())-envelope-len(letter.Subject)-len(letter.Error)); len(m.Data) > room {
		letter.Error = fmt.Sprintf("cut from %d bytes: %s", len(m.Data), letter.Error)
		letter.Data = m.Data[:room]
	}
	_, err := Publish(ctx, b, deadSubject, letter)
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
	stream, err := b.stream(ctx, DeadLetters)
	if err != nil {
		return err
	}
	return stream.DeleteMsg(ctx, id)
}
