package bus

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/pkg/events"
)

// DueTimers delivers each timer as it fires. The body is the time that it was set for.
var DueTimers = Queue{Stream: Timers, Name: "scheduler", Filter: "triplane.timer.due.>"}

// SetTimer has the server wake a job. Setting the same time twice is one timer.
func (b *Bus) SetTimer(ctx context.Context, job events.Ref, at time.Time) error {
	data, err := events.Encode(at)
	if err != nil {
		return err
	}
	// A firing purges its subject, so each time has its own. The header is written by hand because the
	// client's option cuts off fractions of a second, and would fire early.
	_, err = b.Store(ctx, &nats.Msg{
		Subject: fmt.Sprintf("triplane.timer.at.%d.%s", at.UnixNano(), job),
		Data:    data,
		Header: nats.Header{
			"Nats-Schedule":        {"@at " + at.UTC().Format(time.RFC3339Nano)},
			"Nats-Schedule-Target": {"triplane.timer.due." + job.String()},
		},
	})
	return err
}

// EachTimed visits the job of each timer, until visit returns false. Every job that is not final has a
// timer, so this finds them all without reading the finished ones.
func (b *Bus) EachTimed(ctx context.Context, visit func(events.Ref) bool) error {
	return b.Each(ctx, Timers, "triplane.timer.>", 0, func(msg *jetstream.RawStreamMsg) bool {
		job, ok := JobOf(msg.Subject)
		return !ok || visit(job)
	})
}
