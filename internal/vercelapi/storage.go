package vercelapi

import (
	"context"
	"net/http"
	"net/url"
)

const snapshots = "/v2/sandboxes/snapshots"

// Snapshots lists those of one sandbox.
func (c *Client) Snapshots(ctx context.Context, name string) ([]Snapshot, error) {
	query := url.Values{"project": {c.account.Project.Value}, "name": {name}}
	return list(ctx, c, snapshots, query, func(p page) []Snapshot { return p.Snapshots })
}

// DeleteSnapshot succeeds for one that is not there.
func (c *Client) DeleteSnapshot(ctx context.Context, id string) error {
	_, err := call[struct{}](ctx, c, request{method: http.MethodDelete, path: snapshots + "/" + url.PathEscape(id)})
	return unless(err, ErrNotFound, ErrNoSnapshot)
}

// EnsureDrive returns a drive, and makes it if there is none. An empty region or size is Vercel's default.
func (c *Client) EnsureDrive(ctx context.Context, name, region string, maxSizeBytes int64) (Drive, error) {
	reply, err := call[struct {
		Drive Drive `json:"drive"`
	}](ctx, c, post("/v1/drives/"+url.PathEscape(name), struct {
		Project string `json:"projectId"`
		Region  string `json:"region,omitempty"`
		Size    int64  `json:"maxSizeBytes,omitempty"`
	}{c.account.Project.Value, region, maxSizeBytes}))
	return reply.Drive, err
}
