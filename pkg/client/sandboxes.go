package client

import (
	"context"
	"net/url"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// OpenSandbox submits a packed job that has an open step. If its persistent sandbox is open already, it returns that
// job instead, or a conflict if that one has other terms. Callers who race get the same job.
func (c *Client) OpenSandbox(ctx context.Context, job contract.Job) (events.Status, error) {
	return c.postJob(ctx, "/v1/sandboxes", job)
}

// Sandboxes lists the tenant's persistent sandboxes, by key.
func (c *Client) Sandboxes(ctx context.Context) ([]events.Sandbox, error) {
	return get[[]events.Sandbox](ctx, c, "/v1/sandboxes")
}

// Sandbox returns a persistent sandbox.
func (c *Client) Sandbox(ctx context.Context, key string) (events.Sandbox, error) {
	return get[events.Sandbox](ctx, c, sandboxPath(key))
}

// RemoveSandbox removes a persistent sandbox that no job has, with all its snapshots. Its key is then free.
func (c *Client) RemoveSandbox(ctx context.Context, key string) (events.Sandbox, error) {
	return remove[events.Sandbox](ctx, c, sandboxPath(key))
}

func sandboxPath(key string) string { return "/v1/sandboxes/" + segment(key) }

// Snapshots lists those of one sandbox or, without a key, of all. The newest comes first.
func (c *Client) Snapshots(ctx context.Context, key string) ([]events.Snapshot, error) {
	return get[[]events.Snapshot](ctx, c, "/v1/snapshots?"+url.Values{"sandbox": {key}}.Encode())
}

// RemoveSnapshot removes a snapshot. A sandbox whose newest is removed cannot be resumed.
func (c *Client) RemoveSnapshot(ctx context.Context, id string) (events.Snapshot, error) {
	return remove[events.Snapshot](ctx, c, "/v1/snapshots/"+segment(id))
}
