package vercelapi

import (
	"context"
	"net/http"
	"net/url"
)

const snapshots = "/v2/sandboxes/snapshots"

type snapshotReply struct {
	Snapshot Snapshot `json:"snapshot"`
}

// Snapshot returns one, which may be no longer Usable.
func (c *Client) Snapshot(ctx context.Context, id string) (Snapshot, error) {
	reply, err := call[snapshotReply](ctx, c, get(snapshots+"/"+url.PathEscape(id), nil))
	return reply.Snapshot, err
}

// Snapshots lists those of one sandbox, or with no name the project's.
func (c *Client) Snapshots(ctx context.Context, name string) ([]Snapshot, error) {
	query := url.Values{"project": {c.account.Project.Value}}
	if name != "" {
		query.Set("name", name)
	}
	return list(ctx, c, snapshots, query, func(p page) []Snapshot { return p.Snapshots })
}

// DeleteSnapshot succeeds for one that is not there.
func (c *Client) DeleteSnapshot(ctx context.Context, id string) error {
	_, err := call[struct{}](ctx, c, request{method: http.MethodDelete, path: snapshots + "/" + url.PathEscape(id)})
	return unless(err, ErrNotFound, ErrNoSnapshot)
}

type driveReply struct {
	Drive Drive `json:"drive"`
}

// EnsureDrive returns a drive, and makes it if there is none. An empty region or size is Vercel's default.
func (c *Client) EnsureDrive(ctx context.Context, name, region string, maxSizeBytes int64) (Drive, error) {
	reply, err := call[driveReply](ctx, c, post("/v1/drives/"+url.PathEscape(name), struct {
		Project string `json:"projectId"`
		Region  string `json:"region,omitempty"`
		Size    int64  `json:"maxSizeBytes,omitempty"`
	}{c.account.Project.Value, region, maxSizeBytes}))
	return reply.Drive, err
}

// Drive returns one by its name.
func (c *Client) Drive(ctx context.Context, name string) (Drive, error) {
	reply, err := call[driveReply](ctx, c, get("/v1/drives/"+url.PathEscape(name), url.Values{"projectId": {c.account.Project.Value}}))
	return reply.Drive, err
}

// Drives lists the project's.
func (c *Client) Drives(ctx context.Context) ([]Drive, error) {
	return list(ctx, c, "/v1/drives", url.Values{"projectId": {c.account.Project.Value}}, func(p page) []Drive { return p.Drives })
}

// DeleteDrive takes a drive's id, and succeeds for one that is not there.
func (c *Client) DeleteDrive(ctx context.Context, id string) error {
	r := request{method: http.MethodDelete, path: "/v1/drives/" + url.PathEscape(id), query: url.Values{"projectId": {c.account.Project.Value}}}
	_, err := call[struct{}](ctx, c, r)
	return unless(err, ErrNotFound)
}
