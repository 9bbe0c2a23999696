package client

import (
	"context"
	"net/url"

	"github.com/triplane-run/triplane/pkg/summary"
)

// Summary returns what a reviewer reads of a job. Its signature is as the server found it: to check that yourself, use
// Export and summary.OfFolder.
func (c *Client) Summary(ctx context.Context, id string) (*summary.Summary, error) {
	return get[*summary.Summary](ctx, c, jobPath(id, "summary"))
}

// Compare says whether jobs are comparable, and sets what came of them side by side. For exported bundles, use summary.Compare.
func (c *Client) Compare(ctx context.Context, ids ...string) (*summary.Comparison, error) {
	return get[*summary.Comparison](ctx, c, "/v1/comparison?"+url.Values{"job": ids}.Encode())
}
