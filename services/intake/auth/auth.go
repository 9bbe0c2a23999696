// Package auth says who a caller is, from a token, a session or the socket that they came by, and issues those.
// What a caller may then do is for intake to judge.
package auth

import (
	"cmp"
	"context"
	"crypto/subtle"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/sso"
	"github.com/triplane-run/triplane/services/intake/tokens"
)

// Gate knows every way in. It is safe for concurrent use.
type Gate struct {
	config  *config.Config
	owner   string
	tokens  tokens.Store
	passes  tokens.Passes
	issuers sso.Issuers
}

// New returns a gate that takes whoever presents one of operatorTokens for the operator. Without tenants, the
// operator is named owner.
func New(b *bus.Bus, c *config.Config, owner string, operatorTokens []string) *Gate {
	return &Gate{config: c, owner: owner, tokens: tokens.Store{Bus: b}, passes: tokens.Passes{Bus: b, OperatorTokens: operatorTokens}, issuers: sso.New(c, b.Log)}
}

type vouchedKey struct{}

// Vouch makes a request the operator's, whatever it presents.
func Vouch(r *http.Request) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), vouchedKey{}, true))
}

func vouched(r *http.Request) bool { return r.Context().Value(vouchedKey{}) != nil }

// Authenticate says who made a request, and calls end if their token expires or is revoked before it is over.
func (g *Gate) Authenticate(r *http.Request, end context.CancelCauseFunc) (c Caller, err error) {
	ctx, tenant := r.Context(), r.Header.Get(events.TenantHeader)
	switch given := bearer(r); {
	case vouched(r):
		return g.operator(cmp.Or(tenant, events.DefaultTenant), "")
	case g.isOperatorToken(given):
		return g.operator(cmp.Or(tenant, events.DefaultTenant), given)
	case strings.HasPrefix(given, string(tokens.Session)):
		c, err = g.visitor(r, given, tenant, end)
	case strings.HasPrefix(given, tokens.Prefix):
		c, err = g.holder(ctx, given, tenant, end)
	case g.isJWT(given):
		var m sso.Member
		if m, err = g.issuers.Verify(ctx, given); err == nil {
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

func (g *Gate) isOperatorToken(given string) bool {
	return given != "" && slices.ContainsFunc(g.passes.OperatorTokens, func(token string) bool {
		return subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1
	})
}

func (g *Gate) isJWT(given string) bool {
	return strings.Count(given, ".") == 2 && len(g.issuers) > 0
}

// operator has one name among tenants, whichever account runs each intake.
func (g *Gate) operator(tenant, token string) (Caller, error) {
	if !g.config.HasTenant(tenant) {
		return Caller{}, events.Refuse(events.Invalid, "the server's config has no tenant %s: %s", strictyaml.Quote(tenant), strictyaml.Suggest(tenant, g.config.TenantNames()))
	}
	c := Caller{Name: "operator", Tenant: tenant, Roles: []events.Role{events.RoleAdmin}, Operator: true, tenants: g.config.TenantNames()}
	c.principal = tokens.Principal{Tenant: tenant, Operator: true, OperatorToken: token}
	if len(g.config.Tenants) == 0 {
		c.Name = cmp.Or(g.owner, c.Name)
	}
	return c, nil
}

// holder is the caller with an API token.
func (g *Gate) holder(ctx context.Context, secret, tenant string, end context.CancelCauseFunc) (Caller, error) {
	token, err := g.tokens.Hold(ctx, secret, end)
	if err != nil {
		return Caller{}, err
	}
	return g.tokenCaller(token, tenant)
}

func (g *Gate) tokenCaller(token tokens.Record, tenant string) (Caller, error) {
	switch {
	case !g.config.HasTenant(token.Tenant):
		return Caller{}, events.Refuse(events.Unauthorized, "the token's tenant, %s, is no longer in the server's config", token.Tenant)
	case tenant != "" && tenant != token.Tenant:
		return Caller{}, events.Refuse(events.Forbidden, "the token is for the tenant %s, and no other", token.Tenant)
	}
	return Caller{
		Name: "token:" + token.Holder, Tenant: token.Tenant, Roles: token.Roles, Token: token.ID, Makers: token.Makers, expires: token.ExpiresAt,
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
func (g *Gate) visitor(r *http.Request, secret, tenant string, end context.CancelCauseFunc) (Caller, error) {
	if err := g.CheckSite(r); err != nil {
		return Caller{}, err
	}
	who, err := g.passes.Hold(r.Context(), secret, end)
	if err != nil {
		return Caller{}, err
	}
	c, err := g.callerFor(r.Context(), who, tenant, end)
	c.session, c.expires = true, who.Until
	return c, err
}

// callerFor gives a principal the name and the roles that they would have if they presented their token now.
func (g *Gate) callerFor(ctx context.Context, who tokens.Principal, tenant string, end context.CancelCauseFunc) (Caller, error) {
	switch {
	case who.Operator:
		if !g.config.HasTenant(who.Tenant) {
			who.Tenant = events.DefaultTenant
		}
		return g.operator(cmp.Or(tenant, who.Tenant), who.OperatorToken)
	case who.Token != "":
		token, err := g.tokens.HoldByID(ctx, who.Tenant, who.Token, end)
		if err != nil {
			return Caller{}, err
		}
		return g.tokenCaller(token, tenant)
	}
	m, err := g.issuers.Recall(who.Claims)
	if err != nil {
		return Caller{}, err
	}
	if own := slices.Sorted(maps.Keys(m.Roles)); len(own) > 0 && !slices.Contains(own, who.Tenant) {
		who.Tenant = own[0]
	}
	m.Expires = who.Until
	return member(m, cmp.Or(tenant, who.Tenant))
}
