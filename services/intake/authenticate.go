package intake

import (
	"cmp"
	"context"
	"crypto/subtle"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/sso"
	"github.com/triplane-run/triplane/services/intake/tokens"
)

// authenticate says who made a request, and calls end if their token expires or is revoked before it is over.
func (s *Service) authenticate(r *http.Request, end context.CancelCauseFunc) (c Caller, err error) {
	ctx, tenant := r.Context(), r.Header.Get(events.TenantHeader)
	switch given := bearer(r); {
	case vouched(r):
		return s.operator(cmp.Or(tenant, events.DefaultTenant), "")
	case s.isOperatorToken(given):
		return s.operator(cmp.Or(tenant, events.DefaultTenant), given)
	case strings.HasPrefix(given, string(tokens.Session)):
		c, err = s.visitor(r, given, tenant, end)
	case strings.HasPrefix(given, tokens.Prefix):
		c, err = s.holder(ctx, given, tenant, end)
	case s.isJWT(given):
		var m sso.Member
		if m, err = s.issuers.Verify(ctx, given); err == nil {
			c, err = member(m, tenant)
		}
	default:
		err = events.Refuse(events.Unauthorized, "the token is missing or wrong: set TRIPLANE_TOKEN to one from `triplane token create`, "+
			"or to the operator's, which by default is in run/token of the server's data directory")
	}
	if err == nil && !c.expires.IsZero() {
		timer := time.AfterFunc(time.Until(c.expires), func() { end(events.Refuse(events.Unauthorized, "the token has expired")) })
		context.AfterFunc(ctx, func() { timer.Stop() })
	}
	return c, err
}

func bearer(r *http.Request) string {
	given := r.Header.Get("Authorization")
	if scheme, token, _ := strings.Cut(given, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return given
}

func (s *Service) isOperatorToken(given string) bool {
	return given != "" && slices.ContainsFunc(s.OperatorTokens, func(token string) bool {
		return subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1
	})
}

func (s *Service) isJWT(given string) bool {
	return strings.Count(given, ".") == 2 && len(s.issuers) > 0
}

// operator has one name among tenants, whichever account runs each intake.
func (s *Service) operator(tenant, token string) (Caller, error) {
	if !s.Config.HasTenant(tenant) {
		return Caller{}, events.Refuse(events.Invalid, "the server's config has no tenant %s: %s", strictyaml.Quote(tenant), strictyaml.Suggest(tenant, s.Config.TenantNames()))
	}
	c := Caller{Name: "operator", Tenant: tenant, Roles: []events.Role{events.RoleAdmin}, Operator: true, tenants: s.Config.TenantNames()}
	c.principal = tokens.Principal{Tenant: tenant, Operator: true, OperatorToken: token}
	if len(s.Config.Tenants) == 0 {
		c.Name = cmp.Or(s.Owner, c.Name)
	}
	return c, nil
}

// holder is the caller with an API token.
func (s *Service) holder(ctx context.Context, secret, tenant string, end context.CancelCauseFunc) (Caller, error) {
	token, err := s.tokens.Hold(ctx, secret, end)
	if err != nil {
		return Caller{}, err
	}
	return s.tokenCaller(token, tenant)
}

func (s *Service) tokenCaller(token tokens.Record, tenant string) (Caller, error) {
	switch {
	case !s.Config.HasTenant(token.Tenant):
		return Caller{}, events.Refuse(events.Unauthorized, "the token's tenant, %s, is no longer in the server's config", token.Tenant)
	case tenant != "" && tenant != token.Tenant:
		return Caller{}, events.Refuse(events.Forbidden, "the token is for the tenant %s, and no other", token.Tenant)
	}
	return Caller{
		Name: "token:" + token.Holder, Tenant: token.Tenant, Roles: token.Roles, token: token.ID, makers: token.Makers, expires: token.ExpiresAt,
		principal: tokens.Principal{Tenant: token.Tenant, Token: token.ID, Until: token.ExpiresAt},
	}, nil
}

// member is the caller with an OIDC token.
func member(m sso.Member, tenant string) (Caller, error) {
	name, own := "oidc:"+m.Issuer+":"+m.Name, slices.Sorted(maps.Keys(m.Roles))
	switch {
	case len(own) == 0:
		return Caller{}, events.Refuse(events.Forbidden, "the claims of %s give no role in any tenant: ask the operator", name)
	case tenant == "" && len(own) > 1:
		return Caller{}, events.Refuse(events.Invalid, "%s is in the tenants %s: choose one with --tenant, or the header %s", name, strings.Join(own, ", "), events.TenantHeader)
	case tenant != "" && !slices.Contains(own, tenant):
		return Caller{}, events.Refuse(events.Forbidden, "%s is in no tenant but %s", name, strings.Join(own, ", "))
	}
	tenant = cmp.Or(tenant, own[0])
	return Caller{
		Name: name, Tenant: tenant, Roles: m.Roles[tenant], expires: m.Expires, tenants: own,
		principal: tokens.Principal{Tenant: tenant, Claims: m.Claims, Until: m.Expires},
	}, nil
}

// visitor is the caller with a session.
func (s *Service) visitor(r *http.Request, secret, tenant string, end context.CancelCauseFunc) (Caller, error) {
	if err := s.checkSite(r); err != nil {
		return Caller{}, err
	}
	who, err := s.passes.Hold(r.Context(), secret, end)
	if err != nil {
		return Caller{}, err
	}
	c, err := s.callerFor(r.Context(), who, tenant, end)
	c.session, c.expires = true, who.Until
	return c, err
}

// callerFor gives a principal the name and the roles that they would have if they presented their token now.
func (s *Service) callerFor(ctx context.Context, who tokens.Principal, tenant string, end context.CancelCauseFunc) (Caller, error) {
	switch {
	case who.Operator:
		if !s.Config.HasTenant(who.Tenant) {
			who.Tenant = events.DefaultTenant
		}
		return s.operator(cmp.Or(tenant, who.Tenant), who.OperatorToken)
	case who.Token != "":
		token, err := s.tokens.HoldByID(ctx, who.Tenant, who.Token, end)
		if err != nil {
			return Caller{}, err
		}
		return s.tokenCaller(token, tenant)
	}
	m, err := s.issuers.Recall(who.Claims)
	if err != nil {
		return Caller{}, err
	}
	if own := slices.Sorted(maps.Keys(m.Roles)); len(own) > 0 && !slices.Contains(own, who.Tenant) {
		who.Tenant = own[0]
	}
	m.Expires = who.Until
	return member(m, cmp.Or(tenant, who.Tenant))
}
