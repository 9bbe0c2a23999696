package bus

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

// Purge removes every message on a subject. A conditional publish then finds the subject new.
func (b *Bus) Purge(ctx context.Context, stream Stream, subject string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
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

// Subjects lists those that match a filter and have a message, in no order.
func (b *Bus) Subjects(ctx context.Context, stream Stream, filter string) ([]string, error) {
	// The handle is not the shared one, because asking for its info changes it.
	s, err := b.js.Stream(ctx, string(stream))
	if err != nil {
		return nil, err
	}
	info, err := s.Info(ctx, jetstream.WithSubjectFilter(filter))
	if err != nil {
		return nil, err
	}
	return slices.Collect(maps.Keys(info.State.Subjects)), nil
}
