package listing

import (
	"context"
	"math"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
)

// crowd is the most statuses that are read in one go.
const crowd = 128

func (s *search) subject() string { return events.StatusSubjects(s.Tenant) }

// inNATS returns the sequence down to which it has seen every status, or 0 if it came to the first.
func (s *search) inNATS(ctx context.Context) (uint64, error) {
	if s.Cursor != 0 {
		return s.backwards(ctx, s.Cursor)
	}
	last, err := s.bus.Last(ctx, bus.Statuses, s.subject())
	if last == nil {
		return 0, err
	}
	floor, err := s.backwards(ctx, last.Sequence+1)
	if err != nil {
		return 0, err
	}
	// A job that changed meanwhile has moved above where the search began.
	changed, err := s.read(ctx, last.Sequence+1, math.MaxUint64)
	for _, msg := range changed {
		s.consider(msg.Sequence, msg.Data)
	}
	return floor, err
}

// backwards reads window after window below top, since a stream is read forwards only. The server skips
// other tenants' statuses, and the windows widen and narrow so that each has a few dozen of this one's.
func (s *search) backwards(ctx context.Context, top uint64) (uint64, error) {
	first, err := s.bus.Next(ctx, bus.Statuses, s.subject(), 0)
	if first == nil {
		return 0, err
	}
	for width := uint64(crowd); top > first.Sequence; {
		bottom := top - min(width, top-first.Sequence)
		window, err := s.read(ctx, bottom, top)
		switch {
		case err != nil:
			return 0, err
		case len(window) > crowd:
			width = max((top-bottom)/4, crowd)
			continue
		case len(window) == 0:
			if bottom, err = s.skipGap(ctx, first.Sequence, bottom); err != nil {
				return 0, err
			}
		}
		for _, msg := range window {
			s.consider(msg.Sequence, msg.Data)
		}
		if len(window) < crowd/4 {
			width *= 2
		}
		if top = bottom; top > first.Sequence && (len(s.found) > s.Limit || s.spent >= s.Effort) {
			return top, nil
		}
	}
	return 0, nil
}

// read returns the statuses from one sequence up to another, but gives up after more than a crowd.
func (s *search) read(ctx context.Context, from, before uint64) (found []*jetstream.RawStreamMsg, err error) {
	err = s.bus.Each(ctx, bus.Statuses, s.subject(), from-1, func(msg *jetstream.RawStreamMsg) bool {
		if msg.Sequence < before {
			found = append(found, msg)
		}
		return msg.Sequence < before && len(found) <= crowd
	})
	s.spent += len(found) + 1
	return found, err
}

// skipGap lowers top, by bisection, to just above the tenant's next status.
func (s *search) skipGap(ctx context.Context, low, top uint64) (uint64, error) {
	for ; top-low > 1; s.spent++ {
		middle := low + (top-low)/2
		msg, err := s.bus.Next(ctx, bus.Statuses, s.subject(), middle-1)
		switch {
		case err != nil:
			return 0, err
		case msg != nil && msg.Sequence < top:
			low = msg.Sequence
		default:
			top = middle
		}
	}
	return top, nil
}
