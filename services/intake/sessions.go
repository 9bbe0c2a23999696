package intake

import (
	"context"
	"net/http"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/auth"
)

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
	if err := s.gate.CheckSite(r); err != nil {
		return err
	}
	return writeJSON(w, s.gate.Issuers(r.Context()))
}

func (s *Service) createLink(w http.ResponseWriter, r *http.Request) error {
	link, err := s.gate.NewLink(r.Context(), callerOf(r))
	if err != nil {
		return err
	}
	w.Header().Set("Cache-Control", "no-store")
	return writeJSON(w, link)
}

// OperatorLink is for whoever started the server.
func (s *Service) OperatorLink(ctx context.Context) (events.SignInLink, error) {
	return s.gate.OperatorLink(ctx)
}

func (s *Service) signIn(w http.ResponseWriter, r *http.Request) error {
	if err := s.gate.CheckSite(r); err != nil {
		return err
	}
	request, err := readJSON[events.SignIn](w, r, maxRequest)
	if err != nil {
		return err
	}
	c, session, err := s.gate.SignIn(r.Context(), request, func(c auth.Caller) error {
		// A session is stored among every tenant's settings. A link was counted when it was made, and is used up by now.
		if request.Link != "" {
			return nil
		}
		return s.spend(c, Read)
	})
	if err != nil {
		return err
	}
	s.bus.Log.Info().Str("tenant", c.Tenant).Str("by", c.Name).Msg("signed in")
	w.Header().Set("Cache-Control", "no-store")
	return writeJSON(w, session)
}

func (s *Service) signOut(w http.ResponseWriter, r *http.Request) error {
	if err := s.gate.SignOut(r, callerOf(r)); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
