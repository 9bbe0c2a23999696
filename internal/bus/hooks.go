package bus

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/pkg/events"
)

// hookExpiry is how long the consumers of a webhook outlast its place in the config.
const hookExpiry = 30 * 24 * time.Hour

// HookFeed is how one webhook reads its tenant's statuses.
func HookFeed(tenant, webhook string) Queue {
	return Queue{Stream: Statuses, Name: hookName(tenant, webhook), Filter: events.StatusSubjects(tenant), Expiry: hookExpiry}
}

// HookQueue holds the events that are still to be delivered to one webhook.
func HookQueue(tenant, webhook string) Queue {
	return Queue{Stream: Hooks, Name: hookName(tenant, webhook), Filter: "triplane.hook." + tenant + "." + webhook, Expiry: hookExpiry}
}

// Neither name can hold an equals sign.
func hookName(tenant, webhook string) string { return "hook=" + tenant + "=" + webhook }

// Unread returns the first sequence that one of the queues may not have handled, or the greatest number if
// they have handled all. A queue that nobody has opened yet has nothing to read.
func (b *Bus) Unread(ctx context.Context, queues ...Queue) (uint64, error) {
	first := uint64(math.MaxUint64)
	for _, queue := range queues {
		info, err := b.queueInfo(ctx, queue)
		if errors.Is(err, jetstream.ErrConsumerNotFound) {
			continue
		}
		if err != nil {
			return 0, err
		}
		if info.NumPending > 0 || info.NumAckPending > 0 {
			first = min(first, info.AckFloor.Stream+1)
			continue
		}
		// The server counts a message as pending only some time after it has stored it.
		next, err := b.Next(ctx, queue.Stream, queue.Filter, info.Delivered.Stream)
		if err != nil {
			return 0, err
		}
		if next != nil {
			first = min(first, next.Sequence)
		}
	}
	return first, nil
}
