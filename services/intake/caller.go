package intake

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/tokens"
)

// Caller is who made a request.
type Caller struct {
	// Name is how job logs name them. It starts with the way that they were authenticated and a colon, so no
	// caller can pass for one of another kind. The operator's has no colon.
	Name   string
	Tenant string
	Roles  []events.Role
	// Operator marks whoever runs the deployment.
	Operator bool

	// token is the id of their API token, and makers are those through whose hands it came.
	token   string
	makers  []string
	expires time.Time
	// tenants are those that they can choose from.
	tenants []string
	// principal is what a pass of theirs would stand for, and session says that they presented one.
	principal tokens.Principal
	session   bool
}

// producer is whoever NATS lets publish on a tenant's submit subject.
func producer(tenant string) Caller {
	return Caller{Name: "nats:" + tenant, Tenant: tenant, Roles: []events.Role{events.RoleSubmit}}
}

// is reports whether a name in a job's log is the caller's. The operator has had the name of each account
// that ran a server.
func (c Caller) is(name string) bool {
	return name == c.Name || c.Operator && !strings.Contains(name, ":")
}

// sign makes a request the caller's.
func (c Caller) sign(r events.Request) events.Request {
	r.By, r.Token = c.Name, c.token
	return r
}

type callerKey struct{}

func withCaller(r *http.Request, c Caller) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), callerKey{}, c))
}

func callerOf(r *http.Request) Caller {
	c, _ := r.Context().Value(callerKey{}).(Caller)
	return c
}

// permit refuses a caller who lacks what is needed. It looks at no job, so a refusal says nothing about any.
func (s *Service) permit(c Caller, need Need) error {
	switch {
	case !s.Config.HasTenant(c.Tenant):
		return events.Refuse(events.Forbidden, "the server's config has no tenant %q", c.Tenant)
	case need == Operator && c.Operator:
		return nil
	case need == Operator:
		return events.Refuse(events.Forbidden, "that concerns every tenant, so only the operator may do it")
	case slices.ContainsFunc(c.Roles, func(r events.Role) bool { return r.Covers(events.Role(need)) }):
		return nil
	default:
		return events.Refuse(events.Forbidden, "that needs the role %q, and in the tenant %s, %s has only %v: ask its admin", need, c.Tenant, c.Name, c.Roles)
	}
}
