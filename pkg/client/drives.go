package client

import (
	"context"

	"github.com/triplane-run/triplane/pkg/events"
)

// CreateDrive makes an empty drive, or one over a prefix in S3. Asking for the same drive again returns it.
func (c *Client) CreateDrive(ctx context.Context, request events.DriveRequest) (events.Drive, error) {
	return call[events.Drive](ctx, c, "/v1/drives", request)
}

// Drives lists the tenant's drives, by name.
func (c *Client) Drives(ctx context.Context) ([]events.Drive, error) {
	return get[[]events.Drive](ctx, c, "/v1/drives")
}

// RemoveDrive deletes a drive that no job holds, and returns it as it was. Objects in S3 stay.
func (c *Client) RemoveDrive(ctx context.Context, name string) (events.Drive, error) {
	return remove[events.Drive](ctx, c, "/v1/drives/"+segment(name))
}
