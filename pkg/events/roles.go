package events

import (
	"slices"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
)

// Role is something that a caller may do within a tenant.
type Role string

// The roles.
const (
	RoleRead   Role = "read"
	RoleSubmit Role = "submit"
	RoleReview Role = "review"
	RoleAdmin  Role = "admin"
)

// Roles lists the roles.
var Roles = []Role{RoleRead, RoleSubmit, RoleReview, RoleAdmin}

// Covers reports whether a role includes another. Every role includes read, since nobody can follow or review
// what they cannot see. Admin includes them all, since an admin can make a token for any.
func (r Role) Covers(other Role) bool {
	return slices.Contains(Roles, r) && slices.Contains(Roles, other) && (r == other || r == RoleAdmin || other == RoleRead)
}

// Identity is a caller as the server sees them.
type Identity struct {
	// Name is how job logs and evidence name them: token:HOLDER, oidc:ISSUER:SUBJECT or nats:TENANT. The
	// operator's name alone has no colon.
	Name   string `json:"name"`
	Tenant string `json:"tenant"`
	Roles  []Role `json:"roles"`
	// Tenants are all that they can choose from, if there are several.
	Tenants []string `json:"tenants,omitempty"`
	// Operator is set for whoever runs the deployment, and may act in every tenant.
	Operator bool `json:"operator"`
	// Token is the id of the API token that they presented.
	Token     string    `json:"token,omitempty"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// TokenRequest asks for an API token in the caller's tenant.
type TokenRequest struct {
	// Holder names the person or the program that it is for. Tokens with one holder are one caller.
	Holder string `json:"holder"`
	Roles  []Role `json:"roles"`
	// ExpiresIn is its lifetime, which cannot be zero. By default it lasts until it is revoked.
	ExpiresIn *contract.Duration `json:"expires_in,omitempty"`
}

// Token describes an API token, without its secret.
type Token struct {
	ID        string    `json:"id"`
	Tenant    string    `json:"tenant"`
	Holder    string    `json:"holder"`
	Roles     []Role    `json:"roles"`
	CreatedAt time.Time `json:"created_at"`
	CreatedBy string    `json:"created_by"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	RevokedAt time.Time `json:"revoked_at,omitzero"`
	RevokedBy string    `json:"revoked_by,omitempty"`
}

// Expired reports whether the token's lifetime is over.
func (t Token) Expired(now time.Time) bool { return !t.ExpiresAt.IsZero() && !now.Before(t.ExpiresAt) }

// NewToken is a token that was just made.
type NewToken struct {
	Token
	// Secret is what its holder presents. The server keeps only its hash, so it is never shown again.
	Secret string `json:"secret"`
}
