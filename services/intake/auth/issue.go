package auth

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/dashboard"
	"github.com/triplane-run/triplane/services/intake/sso"
	"github.com/triplane-run/triplane/services/intake/tokens"
)

// linkLifetime is short because a link stays in a terminal's history.
const linkLifetime = 15 * time.Minute

// errSessionMints keeps whoever steals a session from making it last.
var errSessionMints = events.Refuse(events.Forbidden, "a session cannot make a token, a link or another session: present a token")

// NewToken makes an API token in the caller's tenant, and notes through whose hands it came.
func (g *Gate) NewToken(ctx context.Context, c Caller, request events.TokenRequest) (events.NewToken, error) {
	if c.session {
		return events.NewToken{}, errSessionMints
	}
	// The operator is no maker to be wary of: every token comes from them in the end, and they write the policy.
	var makers []string
	if !c.Operator {
		makers = slices.Compact(slices.Concat(c.Makers, []string{c.Name}))
	}
	return g.tokens.Create(ctx, c.Tenant, request, c.Name, makers)
}

// NewLink makes a link that signs a browser in as the caller, once.
func (g *Gate) NewLink(ctx context.Context, c Caller) (events.SignInLink, error) {
	if c.session {
		return events.SignInLink{}, errSessionMints
	}
	return g.link(ctx, c.principal)
}

// OperatorLink is NewLink for whoever started the server.
func (g *Gate) OperatorLink(ctx context.Context) (events.SignInLink, error) {
	return g.link(ctx, tokens.Principal{Tenant: events.DefaultTenant, Operator: true})
}

func (g *Gate) link(ctx context.Context, who tokens.Principal) (events.SignInLink, error) {
	pass, err := g.passes.Issue(ctx, tokens.Link, who, linkLifetime)
	return events.SignInLink{Path: dashboard.Path + "#link=" + pass.Secret, Code: pass.Secret, ExpiresAt: pass.ExpiresAt}, err
}

// Issuers lists those at which people can sign in.
func (g *Gate) Issuers(ctx context.Context) []events.Issuer { return g.issuers.ForSignIn(ctx) }

// SignIn makes a session for whoever a request proves to be, unless allow objects to them.
func (g *Gate) SignIn(ctx context.Context, request events.SignIn, allow func(Caller) error) (Caller, events.Session, error) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	who, err := g.prove(ctx, request, end)
	if err != nil {
		return Caller{}, events.Session{}, err
	}
	c, err := g.callerFor(ctx, who, "", end)
	if err == nil {
		err = allow(c)
	}
	if err != nil {
		return Caller{}, events.Session{}, err
	}
	session, err := g.passes.Issue(ctx, tokens.Session, c.principal, g.config.Dashboard.SessionLifetime())
	return c, session, err
}

// prove checks the one proof that a sign-in gives.
func (g *Gate) prove(ctx context.Context, r events.SignIn, end context.CancelCauseFunc) (tokens.Principal, error) {
	var member sso.Member
	var err error
	switch token := strings.TrimSpace(r.Token); {
	case r == events.SignIn{} || r != events.SignIn{Token: r.Token} && r != events.SignIn{Link: r.Link} && r != events.SignIn{OIDC: r.OIDC}:
		err = events.Refuse(events.Invalid, "give one of token, link and oidc")
	case r.Link != "":
		return g.passes.End(ctx, tokens.Link, r.Link)
	case r.OIDC != nil:
		// An ID token's expiry is that of its delivery, and not of the sign-in.
		member, err = g.issuers.Redeem(ctx, *r.OIDC)
		member.Expires = time.Time{}
	case g.isOperatorToken(token):
		return tokens.Principal{Tenant: events.DefaultTenant, Operator: true, OperatorToken: token}, nil
	case strings.HasPrefix(token, tokens.Prefix):
		c, err := g.holder(ctx, token, "", end)
		return c.principal, err
	case g.isJWT(token):
		member, err = g.issuers.Verify(ctx, token)
	case strings.HasPrefix(token, string(tokens.Session)):
		err = errSessionMints
	default:
		err = events.Refuse(events.Unauthorized, "the token is wrong: give the whole of one from `triplane token create`")
	}
	return tokens.Principal{Claims: member.Claims, Until: member.Expires}, err
}

// SignOut ends the session that the caller presented with a request, if they did.
func (g *Gate) SignOut(r *http.Request, c Caller) error {
	if !c.session {
		return nil
	}
	// This ends every request of the session, and must still be carried out and answered.
	_, err := g.passes.End(context.WithoutCancel(r.Context()), tokens.Session, bearer(r))
	return err
}
