package sso

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"unicode"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/events"
)

// claims is what a verified token says.
type claims map[string]json.RawMessage

// values returns a claim that is a string, a boolean, a number or a list of those. Unless a claim has that very
// name, a dot reaches into an object, as in realm_access.roles.
func (c claims) values(name string) []string {
	text, found := c[name]
	for at := 0; !found && at < len(name); at++ {
		var inner claims
		if name[at] == '.' && json.Unmarshal(c[name[:at]], &inner) == nil {
			return inner.values(name[at+1:])
		}
	}
	var list []json.RawMessage
	if json.Unmarshal(text, &list) != nil {
		list = []json.RawMessage{text}
	}
	var values []string
	for _, item := range list {
		var word string
		if json.Unmarshal(item, &word) != nil && len(item) > 0 && item[0] != '{' && item[0] != '[' {
			word = string(item)
		}
		if word != "" {
			values = append(values, word)
		}
	}
	return values
}

// name returns what evidence calls the token's subject.
func (i *issuer) name(c claims) (string, error) {
	const longest = 255
	claim := cmp.Or(i.NameClaim, "sub")
	names := c.values(claim)
	if len(names) != 1 || len(names[0]) > longest || strings.ContainsFunc(names[0], func(r rune) bool { return !unicode.IsPrint(r) }) {
		return "", events.Refuse(events.Unauthorized, "the token's claim %s must be one name, of up to %d printable bytes", claim, longest)
	}
	if claim != "email" {
		return names[0], nil
	}
	if slices.Contains(c.values("email_verified"), "false") {
		return "", events.Refuse(events.Unauthorized, "the issuer has not verified the token's email address")
	}
	return strings.ToLower(names[0]), nil
}

// roles returns what a token's claims give in each tenant. Tenants and roles that Triplane lacks are passed over,
// since an issuer serves other programs too.
func (i *issuer) roles(c claims) map[string][]events.Role {
	all := map[string][]events.Role{}
	for _, tenant := range i.within {
		for _, role := range events.Roles {
			if i.claimed(c, tenant, role) || i.granted(c, tenant, role) {
				all[tenant] = append(all[tenant], role)
			}
		}
	}
	return all
}

func (i *issuer) claimed(c claims, tenant string, role events.Role) bool {
	return i.RolesClaim != "" && slices.Contains(c.values(i.RolesClaim), string(role)) &&
		(i.TenantClaim == "" || slices.Contains(c.values(i.TenantClaim), tenant))
}

func (i *issuer) granted(c claims, tenant string, role events.Role) bool {
	return slices.ContainsFunc(i.Grants, func(g config.Grant) bool {
		holds := len(g.Claims) > 0 && g.Tenant == tenant && slices.Contains(g.Roles, role)
		for name, value := range g.Claims {
			holds = holds && slices.Contains(c.values(name), value)
		}
		return holds
	})
}
