package intake

import (
	"context"
	"net/http"
	"slices"

	"github.com/triplane-run/triplane/pkg/events"
)

func (s *Service) accessRoutes() []Route {
	return []Route{
		{Pattern: "GET /v1/whoami", Need: Read, Summary: "Say who the caller is", Answer: JSON[events.Identity](), serve: whoami},
		{Pattern: "POST /v1/tokens", Need: Admin, Summary: "Make an API token", Body: JSON[events.TokenRequest](), Answer: JSON[events.NewToken](), serve: s.createToken},
		{Pattern: "GET /v1/tokens", Need: Admin, Summary: "List the tenant's API tokens, oldest first", Answer: JSON[[]events.Token](), serve: s.listTokens},
		{Pattern: "DELETE /v1/tokens/{token}", Need: Admin, Summary: "Revoke an API token", Answer: JSON[events.Token](), serve: s.revokeToken},
	}
}

func whoami(w http.ResponseWriter, r *http.Request) error {
	c := callerOf(r)
	me := events.Identity{Name: c.Name, Tenant: c.Tenant, Roles: c.Roles, Operator: c.Operator, Token: c.token, ExpiresAt: c.expires}
	if len(c.tenants) > 1 {
		me.Tenants = c.tenants
	}
	return writeJSON(w, me)
}

func (s *Service) createToken(w http.ResponseWriter, r *http.Request) error {
	c := callerOf(r)
	if c.session {
		return errSessionMints
	}
	request, err := readJSON[events.TokenRequest](w, r, maxRequest)
	if err != nil {
		return err
	}
	// The operator is no maker to be wary of: every token comes from them in the end, and they write the policy.
	var makers []string
	if !c.Operator {
		makers = slices.Compact(slices.Concat(c.makers, []string{c.Name}))
	}
	token, err := s.tokens.Create(r.Context(), c.Tenant, request, c.Name, makers)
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
	if r.PathValue("token") == c.token {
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

func (s *Service) noteToken(by Caller, t events.Token, what string) {
	s.bus.Log.Info().Str("tenant", t.Tenant).Str("token", t.ID).Str("holder", t.Holder).Str("by", by.Name).Msg(what)
}
