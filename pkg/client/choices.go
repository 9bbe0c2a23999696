package client

import (
	"context"

	"github.com/triplane-run/triplane/pkg/events"
)

// Choices lists what the caller could ask of a job just now.
func (c *Client) Choices(ctx context.Context, id string) ([]events.Choice, error) {
	return get[[]events.Choice](ctx, c, jobPath(id, "choices"))
}
