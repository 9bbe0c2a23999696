package client

import (
	"context"

	"github.com/triplane-run/triplane/pkg/summary"
)

// Summary returns what a reviewer reads of a job. Its signature is as the server found it: to check that yourself, use
// Export and summary.OfFolder.
func (c *Client) Summary(ctx context.Context, id string) (*summary.Summary, error) {
	return get[*summary.Summary](ctx, c, jobPath(id, "summary"))
}
