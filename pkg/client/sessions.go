package client

import (
	"context"
	"net/http"

	"github.com/triplane-run/triplane/pkg/events"
)

// SignInLink makes a link that signs a browser in to the dashboard as the caller, once.
func (c *Client) SignInLink(ctx context.Context) (events.SignInLink, error) {
	return decode[events.SignInLink](c.fetch(ctx, http.MethodPost, "/v1/links", nil))
}

// Issuers lists the OIDC issuers at which people can sign in. It needs no token.
func (c *Client) Issuers(ctx context.Context) ([]events.Issuer, error) {
	return get[[]events.Issuer](ctx, c, "/v1/issuers")
}

// SignIn makes a session, whose secret serves as a Token. It needs no other token.
func (c *Client) SignIn(ctx context.Context, with events.SignIn) (events.Session, error) {
	return call[events.Session](ctx, c, "/v1/sessions", with)
}

// SignOut ends the session that is the client's Token, and every request that is open with it.
func (c *Client) SignOut(ctx context.Context) error {
	_, err := c.fetch(ctx, http.MethodDelete, "/v1/sessions/current", nil)
	return err
}
