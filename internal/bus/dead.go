package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/pkg/events"
)

const deadSubject = "triplane.dead.letter"

// Past either bound the oldest letter makes way. A full stream that refused would leave hopeless messages to come
// again without end. No job rests on a letter: one whose id was returned has its log and a timer.
const (
	MostDeadLetters = 10_000
	deadLetterBytes = 64 << 20
)

// garbageSample is how much is kept of a message that is Garbage.
const garbageSample = 1 << 10

// Garbage is Hopeless for what a tenant sent, and no replay could mend. So that a flood of it crowds out no other
// letter, only its start is kept, and only while the stream is less than half full.
func Garbage(err error) error { return Hopeless(garbage{err}) }

type garbage struct{ error }

func (g garbage) Unwrap() error { return g.error }

// unlessHopeless returns a handler's error, or makes a dead letter of its message. The log line outlasts the letter.
// What a newer release wrote is never hopeless: it stays in its queue, for a process of that release.
func (b *Bus) unlessHopeless(ctx context.Context, m Message, err error) error {
	if _, ok := errors.AsType[hopeless](err); !ok || errors.Is(err, events.ErrNewer) {
		return err
	}
	b.Log.Error().Err(err).Str("subject", m.Subject).Msg("dead letter")
	return b.bury(ctx, m, err)
}

// bury keeps as much of a message as fits in a letter.
func (b *Bus) bury(ctx context.Context, m Message, cause error) error {
	const envelope = 1 << 10
	letter := events.DeadLetter{Time: time.Now(), Subject: m.Subject, Error: fmt.Sprintf("%.16384s", cause), Data: m.Data}
	room := max(0, int(b.Conn.MaxPayload())-envelope-len(letter.Subject)-len(letter.Error))
	if _, ok := errors.AsType[garbage](cause); ok {
		state, err := b.state(ctx, DeadLetters)
		if err != nil || state.Msgs >= MostDeadLetters/2 || state.Bytes >= deadLetterBytes/2 {
			return err
		}
		room = min(room, garbageSample)
	}
	if len(m.Data) > room {
		letter.Error = fmt.Sprintf("cut from %d bytes: %s", len(m.Data), letter.Error)
		letter.Data = m.Data[:room]
	}
	_, err := Publish(ctx, b, deadSubject, letter)
	return err
}

// boundDeadLetters gives bounds to the stream of a release that had none, unless the operator has. They are wide
// enough for what it holds, so that an upgrade drops nothing.
func boundDeadLetters(config *jetstream.StreamConfig, holds jetstream.StreamState) (changed bool) {
	if config.Name != string(DeadLetters) || config.MaxMsgs > 0 || config.MaxBytes > 0 {
		return false
	}
	config.MaxMsgs, config.MaxBytes = max(MostDeadLetters, int64(holds.Msgs)), max(deadLetterBytes, int64(holds.Bytes))
	return true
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
