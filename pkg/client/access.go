package client

import (
	"context"

	"github.com/triplane-run/triplane/pkg/events"
)

// WhoAmI returns the caller as the server sees them.
func (c *Client) WhoAmI(ctx context.Context) (events.Identity, error) {
	return get[events.Identity](ctx, c, "/v1/whoami")
}

// CreateToken makes an API token in the caller's tenant. If an answer is lost on its way, the tenant is left with
// one more token, whose secret nobody has.
func (c *Client) CreateToken(ctx context.Context, request events.TokenRequest) (events.NewToken, error) {
	return call[events.NewToken](ctx, c, "/v1/tokens", request)
}

// Tokens lists the tenant's API tokens, oldest first, with those that have ended.
func (c *Client) Tokens(ctx context.Context) ([]events.Token, error) {
	return get[[]events.Token](ctx, c, "/v1/tokens")
}

// RevokeToken ends the token with this id, and every request that is open with it.
func (c *Client) RevokeToken(ctx context.Context, id string) (events.Token, error) {
	return remove[events.Token](ctx, c, "/v1/tokens/"+segment(id))
}
