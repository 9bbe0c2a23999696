// Package webhook tells an address that a tenant's job has ended, or waits for a person.
//
// A webhook follows the status stream, and copies each event into a queue of its own. The status may then be
// replaced or archived, and a receiver that is slow or away holds up nothing but that queue.
package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/events"
)

// slots is how many calls one process makes to one webhook at once.
const slots = 4

// Hook serves one webhook. Any number may serve the same one.
type Hook struct {
	config.Webhook
	Bus    *bus.Bus
	Config *config.Config
	Tenant string
}

// Run serves until ctx ends. A webhook that has never run is told nothing of what happened before since.
func (h *Hook) Run(ctx context.Context, since time.Time) error {
	// This stops no job: events wait in the queue until the files are mended.
	if _, err := h.caller(); err != nil {
		h.Bus.Log.Error().Err(err).Str("tenant", h.Tenant).Str("webhook", h.Name).Msg("the webhook cannot be called")
	}
	feed := bus.HookFeed(h.Tenant, h.Name)
	feed.Since = since
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return h.Bus.Consume(ctx, feed, slots, h.enqueue) })
	group.Go(func() error { return h.Bus.Consume(ctx, bus.HookQueue(h.Tenant, h.Name), slots, h.deliver) })
	return group.Wait()
}

// enqueue stores the very bytes that every delivery of the event will have.
func (h *Hook) enqueue(ctx context.Context, m bus.Message) error {
	var status events.Status
	if err := json.Unmarshal(m.Data, &status); err != nil {
		// As a dead letter it could be replayed over a newer status.
		h.Bus.Log.Error().Err(err).Str("subject", m.Subject).Msg("a status cannot be read")
		return nil
	}
	event, ok := events.WebhookOf(status)
	if !ok || !h.Wants(event.Type) {
		return nil
	}
	body, err := json.Marshal(event)
	if err != nil {
		return err
	}
	queue := bus.HookQueue(h.Tenant, h.Name)
	_, err = h.Bus.Store(ctx, &nats.Msg{Subject: queue.Filter, Data: body}, jetstream.WithMsgID(queue.Name+" "+event.ID))
	return err
}

func (h *Hook) deliver(ctx context.Context, m bus.Message) error {
	var event struct{ ID string }
	if err := json.Unmarshal(m.Data, &event); err != nil {
		return bus.Hopeless(err)
	}
	c, err := h.caller()
	result := outcome{err: err}
	if err == nil {
		result = c.call(ctx, event.ID, m.Data)
	}
	if result.err == nil || ctx.Err() != nil {
		return result.err
	}
	err = fmt.Errorf("the webhook %s of the tenant %s was not delivered, in try %d: %w", h.Name, h.Tenant, m.Deliveries, result.err)
	left := time.Until(m.Stored.Add(h.Life()))
	if left <= 0 || result.gone {
		return bus.Hopeless(err)
	}
	return bus.Later(err, min(result.wait(m.Deliveries), left))
}
