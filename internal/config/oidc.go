package config

import (
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"

	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/events"
)

// Issuer is an OpenID Connect provider whose tokens are accepted.
type Issuer struct {
	// Name is what evidence calls it.
	Name string `json:"name"`
	// URL is the iss of its tokens, exactly, and Audience must be in their aud.
	URL      string `json:"issuer"`
	Audience string `json:"audience"`
	CAFile   string `json:"ca_file"`
	// NameClaim tells its members apart. The default is sub.
	NameClaim string `json:"name_claim"`
	// Tenants are the only ones that it can speak for. The default is all that the config lists.
	Tenants []string `json:"tenants"`
	// RolesClaim lists a member's roles. They hold in the tenants that TenantClaim lists or, without that, in Tenants.
	RolesClaim  string `json:"roles_claim"`
	TenantClaim string `json:"tenant_claim"`
	// Grants give roles for claims that were not made with Triplane in mind, such as groups.
	Grants []Grant `json:"grants"`
	// SignIn is set if its members can sign in to the dashboard.
	SignIn *SignIn `json:"sign_in"`
}

// Grant gives roles in a tenant to each token that has all of these claims. A claim that is a list need only
// contain the value.
type Grant struct {
	Claims map[string]string `json:"claims"`
	Tenant string            `json:"tenant"`
	Roles  []events.Role     `json:"roles"`
}

// TenantsOf returns the tenants that an issuer can speak for.
func (c *Config) TenantsOf(i Issuer) []string {
	switch {
	case i.Tenants != nil:
		return slices.Compact(slices.Sorted(slices.Values(i.Tenants)))
	case len(c.Tenants) > 0:
		return slices.Sorted(maps.Keys(c.Tenants))
	default:
		return []string{events.DefaultTenant}
	}
}

// Protected reports whether what is fetched from a URL is safe from the network: it has TLS, or never leaves
// the machine.
func Protected(u *url.URL) bool {
	return u.Scheme == "https" && u.Host != "" || u.Scheme == "http" && Loopback(u.Hostname())
}

// Loopback reports whether a host is this machine, without a look-up.
func Loopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback()
}

func (c *checker) issuer(n int) {
	field, i := strictyaml.Index("oidc", n), &c.OIDC[n]
	c.anchor(field+".ca_file", &i.CAFile)
	c.plainName(field+".name", i.Name)
	c.signIn(field+".sign_in", i)
	if slices.ContainsFunc(c.OIDC[:n], func(other Issuer) bool { return other.Name == i.Name || other.URL == i.URL }) {
		c.report(field, "has the name or the issuer of an earlier entry", "give each issuer one entry, and a name of its own")
	}
	if address, err := url.Parse(i.URL); err != nil || !Protected(address) {
		c.report(field+".issuer", "must be an https URL", "copy the iss claim of one of its tokens")
	}
	if i.Audience == "" {
		c.report(field+".audience", "is missing", "without it, a token for any other program would do: give the client id of Triplane")
	}
	for at, tenant := range i.Tenants {
		c.tenantAmong(strictyaml.Index(field+".tenants", at), tenant, c.TenantNames())
	}
	switch {
	case i.Tenants != nil && len(i.Tenants) == 0:
		c.report(field+".tenants", "is empty", "list the tenants that it speaks for")
	case i.RolesClaim == "" && i.TenantClaim != "":
		c.report(field+".tenant_claim", "has no effect without roles_claim", "add that, or use grants")
	case i.RolesClaim == "" && len(i.Grants) == 0:
		c.report(field, "gives nobody a role", "add roles_claim or grants")
	case i.RolesClaim != "" && i.TenantClaim == "" && i.Tenants == nil && len(c.Tenants) > 0:
		c.report(field+".roles_claim", "does not say in which tenant the roles hold", "add tenant_claim or tenants")
	}
	for at, grant := range i.Grants {
		c.roleGrant(strictyaml.Index(field+".grants", at), grant, c.TenantsOf(*i))
	}
}

func (c *checker) roleGrant(field string, g Grant, tenants []string) {
	if len(g.Claims) == 0 {
		c.report(field+".claims", "is missing", "say whom the grant is for, as in {groups: reviewers}")
	}
	c.tenantAmong(field+".tenant", g.Tenant, tenants)
	if len(g.Roles) == 0 || slices.ContainsFunc(g.Roles, func(r events.Role) bool { return !slices.Contains(events.Roles, r) }) {
		c.report(field+".roles", "must list roles", fmt.Sprintf("the roles are %v", events.Roles))
	}
}

func (c *checker) tenantAmong(field, name string, tenants []string) {
	if !slices.Contains(tenants, name) {
		c.report(field, strictyaml.Quote(name)+" is not a tenant that the issuer can speak for", strictyaml.Suggest(name, tenants))
	}
}
