package intake

import (
	"context"
	"net/http"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/auth"
)

func (s *Service) tokenRoutes() []Route {
	return []Route{
		{Pattern: "GET /v1/whoami", Need: Read, Summary: "Say who the caller is", Answer: JSON[events.Identity](), serve: whoami},
		{Pattern: "POST /v1/tokens", Need: Admin, Summary: "Make an API token", Body: JSON[events.TokenRequest](), Answer: JSON[events.NewToken](), serve: s.createToken},
		{Pattern: "GET /v1/tokens", Need: Admin, Summary: "List the tenant's API tokens, oldest first", Answer: JSON[[]events.Token](), serve: s.listTokens},
		{Pattern: "DELETE /v1/tokens/{token}", Need: Admin, Summary: "Revoke an API token", Answer: JSON[events.Token](), serve: s.revokeToken},
	}
}

func whoami(w http.ResponseWriter, r *http.Request) error {
	return writeJSON(w, callerOf(r).Identity())
}

func (s *Service) createToken(w http.ResponseWriter, r *http.Request) error {
	c := callerOf(r)
	request, err := readJSON[events.TokenRequest](w, r, maxRequest)
	if err != nil {
		return err
	}
	token, err := s.gate.NewToken(r.Context(), c, request)
	if err != nil {
		return err
	}
	s.noteToken(c, token.Token, "token made")
	w.Header().Set("Cache-Control", "no-store")
	return writeJSON(w, token)
}

func (s *Service) listTokens(w http.ResponseWriter, r *http.Request) error {
	list, err := s.tokens.List(r.Context(), callerOf(r).Tenant)
	if err != nil {
		return err
	}
	return writeJSON(w, list)
}

func (s *Service) revokeToken(w http.ResponseWriter, r *http.Request) error {
	c := callerOf(r)
	if r.PathValue("token") == c.Token {
		// This ends every request with the token, and must still be carried out and answered.
		r, w = r.WithContext(context.WithoutCancel(r.Context())), w.(*exchange).Unwrap()
	}
	token, err := s.tokens.Revoke(r.Context(), c.Tenant, r.PathValue("token"), c.Name)
	if err != nil {
		return err
	}
	s.noteToken(c, token, "token revoked")
	return writeJSON(w, token)
}

func (s *Service) noteToken(by auth.Caller, t events.Token, what string) {
	s.bus.Log.Info().Str("tenant", t.Tenant).Str("token", t.ID).Str("holder", t.Holder).Str("by", by.Name).Msg(what)
}
