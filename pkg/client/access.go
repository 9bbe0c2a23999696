package client

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/triplane-run/triplane/pkg/events"
)

// WhoAmI returns the caller as the server sees them.
func (c *Client) WhoAmI(ctx context.Context) (events.Identity, error) {
	return get[events.Identity](ctx, c, "/v1/whoami")
}

// CreateToken makes an API token in the caller's tenant. If an answer is lost on its way, the tenant is left with
// one more token, whose secret nobody has.
func (c *Client) CreateToken(ctx context.Context, request events.TokenRequest) (events.NewToken, error) {
	text, err := json.Marshal(request)
	if err != nil {
		return events.NewToken{}, err
	}
	return decode[events.NewToken](c.fetch(ctx, http.MethodPost, "/v1/tokens", text))
}

// Tokens lists the tenant's API tokens, oldest first, with those that have ended.
func (c *Client) Tokens(ctx context.Context) ([]events.Token, error) {
	return get[[]events.Token](ctx, c, "/v1/tokens")
}

// RevokeToken ends the token with this id, and every request that is open with it.
func (c *Client) RevokeToken(ctx context.Context, id string) (events.Token, error) {
	return decode[events.Token](c.fetch(ctx, http.MethodDelete, "/v1/tokens/"+url.PathEscape(cmp.Or(id, "-")), nil))
}
