package auth

import (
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
	// Token is the id of their API token, and Makers are those through whose hands it came.
	Token  string
	Makers []string

	expires time.Time
	// tenants are those that they can choose from.
	tenants []string
	// principal is what a pass of theirs would stand for, and session says that they presented one.
	principal tokens.Principal
	session   bool
}

// Producer is whoever NATS lets publish on a tenant's submit subject.
func Producer(tenant string) Caller {
	return Caller{Name: "nats:" + tenant, Tenant: tenant, Roles: []events.Role{events.RoleSubmit}}
}

// Is reports whether a name in a job's log is the caller's. The operator has had the name of each account
// that ran a server.
func (c Caller) Is(name string) bool {
	return name == c.Name || c.Operator && !strings.Contains(name, ":")
}

// Sign makes a request the caller's.
func (c Caller) Sign(r events.Request) events.Request {
	r.By, r.Token = c.Name, c.Token
	return r
}

// Identity is the caller as they are told of themselves.
func (c Caller) Identity() events.Identity {
	me := events.Identity{Name: c.Name, Tenant: c.Tenant, Roles: c.Roles, Operator: c.Operator, Token: c.Token, ExpiresAt: c.expires}
	if len(c.tenants) > 1 {
		me.Tenants = c.tenants
	}
	return me
}
