package intake

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/dashboard"
	"github.com/triplane-run/triplane/services/intake/sso"
	"github.com/triplane-run/triplane/services/intake/tokens"
)

// linkLifetime is short because a link stays in a terminal's history.
const linkLifetime = 15 * time.Minute

func (s *Service) sessionRoutes() []Route {
	return []Route{
		{Pattern: "GET /v1/issuers", Need: Anyone, Summary: "List the OIDC issuers at which people can sign in", Answer: JSON[[]events.Issuer](), serve: s.listIssuers},
		{Pattern: "POST /v1/links", Need: Read, Summary: "Make a link that signs a browser in as the caller, once", Answer: JSON[events.SignInLink](), serve: s.createLink},
		{
			Pattern: "POST /v1/sessions", Need: Anyone, Summary: "Sign in with a token, a link or an issuer's code",
			Body: JSON[events.SignIn](), Answer: JSON[events.Session](), serve: s.signIn,
		},
		{Pattern: "DELETE /v1/sessions/current", Need: Read, Summary: "End the session that the caller presents, if they present one", serve: s.signOut},
	}
}

func (s *Service) listIssuers(w http.ResponseWriter, r *http.Request) error {
	if err := s.checkSite(r); err != nil {
		return err
	}
	return writeJSON(w, s.issuers.ForSignIn(r.Context()))
}

// errSessionMints keeps whoever steals a session from making it last.
var errSessionMints = events.Refuse(events.Forbidden, "a session cannot make a token, a link or another session: present a token")

func (s *Service) createLink(w http.ResponseWriter, r *http.Request) error {
	c := callerOf(r)
	if c.session {
		return errSessionMints
	}
	link, err := s.link(r.Context(), c.principal)
	if err != nil {
		return err
	}
	w.Header().Set("Cache-Control", "no-store")
	return writeJSON(w, link)
}

// OperatorLink is for whoever started the server.
func (s *Service) OperatorLink(ctx context.Context) (events.SignInLink, error) {
	return s.link(ctx, tokens.Principal{Tenant: events.DefaultTenant, Operator: true})
}

func (s *Service) link(ctx context.Context, who tokens.Principal) (events.SignInLink, error) {
	pass, err := s.passes.Issue(ctx, tokens.Link, who, linkLifetime)
	return events.SignInLink{Path: dashboard.Path + "#link=" + pass.Secret, Code: pass.Secret, ExpiresAt: pass.ExpiresAt}, err
}

func (s *Service) signIn(w http.ResponseWriter, r *http.Request) error {
	if err := s.checkSite(r); err != nil {
		return err
	}
	request, err := readJSON[events.SignIn](w, r, maxRequest)
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(r.Context())
	defer end(nil)
	who, err := s.prove(ctx, request, end)
	if err != nil {
		return err
	}
	c, err := s.callerFor(ctx, who, "", end)
	if err != nil {
		return err
	}
	// A session is stored among every tenant's settings. A link was counted when it was made, and is used up by now.
	if request.Link == "" {
		if err := s.spend(c, Read); err != nil {
			return err
		}
	}
	session, err := s.passes.Issue(ctx, tokens.Session, c.principal, s.Config.Dashboard.SessionLifetime())
	if err != nil {
		return err
	}
	s.bus.Log.Info().Str("tenant", c.Tenant).Str("by", c.Name).Msg("signed in")
	w.Header().Set("Cache-Control", "no-store")
	return writeJSON(w, session)
}

// prove says who is signing in.
func (s *Service) prove(ctx context.Context, r events.SignIn, end context.CancelCauseFunc) (tokens.Principal, error) {
	var member sso.Member
	var err error
	switch token := strings.TrimSpace(r.Token); {
	case r == events.SignIn{} || r != events.SignIn{Token: r.Token} && r != events.SignIn{Link: r.Link} && r != events.SignIn{OIDC: r.OIDC}:
		err = events.Refuse(events.Invalid, "give one of token, link and oidc")
	case r.Link != "":
		return s.passes.End(ctx, tokens.Link, r.Link)
	case r.OIDC != nil:
		// An ID token's expiry is that of its delivery, and not of the sign-in.
		member, err = s.issuers.Redeem(ctx, *r.OIDC)
		member.Expires = time.Time{}
	case s.isOperatorToken(token):
		return tokens.Principal{Tenant: events.DefaultTenant, Operator: true, OperatorToken: token}, nil
	case strings.HasPrefix(token, tokens.Prefix):
		c, err := s.holder(ctx, token, "", end)
		return c.principal, err
	case s.isJWT(token):
		member, err = s.issuers.Verify(ctx, token)
	case strings.HasPrefix(token, string(tokens.Session)):
		err = errSessionMints
	default:
		err = events.Refuse(events.Unauthorized, "the token is wrong: give the whole of one from `triplane token create`")
	}
	return tokens.Principal{Claims: member.Claims, Until: member.Expires}, err
}

func (s *Service) signOut(w http.ResponseWriter, r *http.Request) error {
	if callerOf(r).session {
		// This ends every request of the session, and must still be carried out and answered.
		if _, err := s.passes.End(context.WithoutCancel(r.Context()), tokens.Session, bearer(r)); err != nil {
			return err
		}
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
