package bus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// stream returns a handle, which asks the server only the first time.
func (b *Bus) stream(ctx context.Context, name Stream) (jetstream.Stream, error) {
	if known, ok := b.streams.Load(name); ok {
		return known.(jetstream.Stream), nil
	}
	stream, err := b.js.Stream(ctx, string(name))
	if err != nil {
		return nil, fmt.Errorf("open the stream %s: %w", name, err)
	}
	b.streams.Store(name, stream)
	return stream, nil
}

// Last returns the newest message on a subject, or nil.
func (b *Bus) Last(ctx context.Context, stream Stream, subject string) (*jetstream.RawStreamMsg, error) {
	return b.get(ctx, stream, func(ctx context.Context, s jetstream.Stream) (*jetstream.RawStreamMsg, error) {
		return s.GetLastMsgForSubject(ctx, subject)
	})
}

// Next returns the first message on a subject after a sequence, or nil. The subject may have wildcards.
func (b *Bus) Next(ctx context.Context, stream Stream, subject string, after uint64) (*jetstream.RawStreamMsg, error) {
	return b.get(ctx, stream, func(ctx context.Context, s jetstream.Stream) (*jetstream.RawStreamMsg, error) {
		return s.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(subject))
	})
}

// At returns the message with a sequence, or nil.
func (b *Bus) At(ctx context.Context, stream Stream, sequence uint64) (*jetstream.RawStreamMsg, error) {
	return b.get(ctx, stream, func(ctx context.Context, s jetstream.Stream) (*jetstream.RawStreamMsg, error) {
		return s.GetMsg(ctx, sequence)
	})
}

func (b *Bus) get(ctx context.Context, name Stream, ask func(context.Context, jetstream.Stream) (*jetstream.RawStreamMsg, error)) (*jetstream.RawStreamMsg, error) {
	msg, err := acrossElection(ctx, b, passing, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		stream, err := b.stream(ctx, name)
		if err != nil {
			return nil, err
		}
		return ask(ctx, stream)
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}

// Each visits, oldest first, the messages on a subject after a sequence, until visit returns false.
func (b *Bus) Each(ctx context.Context, stream Stream, subject string, after uint64, visit func(*jetstream.RawStreamMsg) bool) error {
	for {
		msg, err := b.Next(ctx, stream, subject, after)
		if msg == nil || !visit(msg) {
			return err
		}
		after = msg.Sequence
	}
}

// End returns the sequence of a stream's last message.
func (b *Bus) End(ctx context.Context, stream Stream) (uint64, error) {
	state, err := b.state(ctx, stream)
	return state.LastSeq, err
}

// Count returns how many messages a stream holds, which is none if there is no such stream.
func (b *Bus) Count(ctx context.Context, stream Stream) (uint64, error) {
	state, err := b.state(ctx, stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return 0, nil
	}
	return state.Msgs, err
}

func (b *Bus) state(ctx context.Context, name Stream) (jetstream.StreamState, error) {
	stream, err := b.current(ctx, name)
	if err != nil {
		return jetstream.StreamState{}, err
	}
	return stream.CachedInfo().State, nil
}

// current returns a new handle, with what the stream's leader says of it now.
func (b *Bus) current(ctx context.Context, name Stream) (jetstream.Stream, error) {
	return acrossElection(ctx, b, passing, func(ctx context.Context) (jetstream.Stream, error) {
		stream, err := b.js.Stream(ctx, string(name))
		if err != nil {
			return nil, err
		}
		return stream, b.checkLed(stream.CachedInfo())
	})
}

// checkLed refuses what a node says of a stream while it knows of no leader: its copy may be behind, or empty.
func (b *Bus) checkLed(info *jetstream.StreamInfo) error {
	if b.clustered && info.Cluster != nil && info.Cluster.Leader == "" {
		return errLeaderless
	}
	return nil
}

// Tally counts the messages on each subject that a filter matches. It costs by the subject, not by the message.
func (b *Bus) Tally(ctx context.Context, name Stream, filter string) (map[string]uint64, error) {
	return acrossElection(ctx, b, passing, func(ctx context.Context) (map[string]uint64, error) { return b.tally(ctx, name, filter) })
}

// Subjects lists those that match a filter and have a message, in no order. It may take longer than a Tally may.
func (b *Bus) Subjects(ctx context.Context, name Stream, filter string) ([]string, error) {
	counts, err := b.tally(ctx, name, filter)
	for deadline := time.Now().Add(Election); errors.Is(err, errLeaderless) && time.Now().Before(deadline) && Pause(ctx, 200*time.Millisecond); {
		counts, err = b.tally(ctx, name, filter)
	}
	return slices.Collect(maps.Keys(counts)), err
}

func (b *Bus) tally(ctx context.Context, name Stream, filter string) (map[string]uint64, error) {
	// Info writes to its handle, so this takes one of its own.
	stream, err := b.current(ctx, name)
	if err != nil || stream.CachedInfo().State.Msgs == 0 {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(filter))
	if err == nil {
		err = b.checkLed(info)
	}
	if err != nil {
		return nil, err
	}
	return info.State.Subjects, nil
}
