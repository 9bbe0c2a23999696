package client

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/triplane-run/triplane/pkg/events"
)

// Hold keeps a job's evidence, and its log, past their dates until Release.
func (c *Client) Hold(ctx context.Context, id string, hold events.Hold) (events.Custody, error) {
	return c.changeHold(ctx, jobPath(id, "hold"), hold)
}

// Release ends a hold.
func (c *Client) Release(ctx context.Context, id string, release events.Hold) (events.Custody, error) {
	return c.changeHold(ctx, jobPath(id, "release"), release)
}

func (c *Client) changeHold(ctx context.Context, path string, body events.Hold) (events.Custody, error) {
	text, err := json.Marshal(body)
	if err != nil {
		return events.Custody{}, err
	}
	return decode[events.Custody](c.fetch(ctx, http.MethodPost, path, text))
}

// Holds lists those that are in force, oldest first.
func (c *Client) Holds(ctx context.Context) ([]events.Custody, error) {
	return get[[]events.Custody](ctx, c, "/v1/holds")
}

// Custody lists each hold, release and expiry of a job's evidence, oldest first.
func (c *Client) Custody(ctx context.Context, id string) ([]events.Custody, error) {
	return get[[]events.Custody](ctx, c, jobPath(id, "holds"))
}
