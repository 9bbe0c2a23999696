package fleet

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
)

// A drain is kept by host, so that it outlives the process. Schedulers enforce it: the executor is not asked.
const drainPrefix = "triplane.setting.drain."

// Drain keeps new jobs from an executor. What is known of it is kept, to list it by while it is not running.
func Drain(ctx context.Context, b *bus.Bus, executor events.Executor) error {
	defer Tell(b, News{})
	_, err := bus.Publish(ctx, b, drainPrefix+executor.Name, executor)
	return err
}

// Resume ends a drain, if there is one.
func Resume(ctx context.Context, b *bus.Bus, host string) error {
	defer Tell(b, News{})
	msg, err := b.Last(ctx, bus.Settings, drainPrefix+host)
	if msg == nil {
		return err
	}
	return b.Erase(ctx, bus.Settings, msg.Sequence)
}

// IsDrained reports whether a host is drained.
func IsDrained(ctx context.Context, b *bus.Bus, host string) (bool, error) {
	msg, err := b.Last(ctx, bus.Settings, drainPrefix+host)
	return msg != nil, err
}

func drains(ctx context.Context, b *bus.Bus) (map[string]events.Executor, error) {
	drained := map[string]events.Executor{}
	err := b.Each(ctx, bus.Settings, drainPrefix+"*", 0, func(msg *jetstream.RawStreamMsg) bool {
		drained[msg.Subject[len(drainPrefix):]], _ = events.Decode[events.Executor](msg.Data) // one that cannot be read still drains
		return true
	})
	return drained, err
}
