package client

import (
	"context"

	"github.com/triplane-run/triplane/pkg/events"
)

// Hold keeps a job's evidence, and its log, past their dates until Release.
func (c *Client) Hold(ctx context.Context, id string, hold events.Hold) (events.Custody, error) {
	return call[events.Custody](ctx, c, jobPath(id, "hold"), hold)
}

// Release ends a hold.
func (c *Client) Release(ctx context.Context, id string, release events.Hold) (events.Custody, error) {
	return call[events.Custody](ctx, c, jobPath(id, "release"), release)
}

// Holds lists those that are in force, oldest first.
func (c *Client) Holds(ctx context.Context) ([]events.Custody, error) {
	return get[[]events.Custody](ctx, c, "/v1/holds")
}

// Custody lists each hold, release and expiry of a job's evidence, oldest first.
func (c *Client) Custody(ctx context.Context, id string) ([]events.Custody, error) {
	return get[[]events.Custody](ctx, c, jobPath(id, "holds"))
}
