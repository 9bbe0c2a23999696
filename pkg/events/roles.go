package events

// Role is something that a caller may do within a tenant.
type Role string

// The roles.
const (
	RoleRead   Role = "read"
	RoleSubmit Role = "submit"
	RoleReview Role = "review"
	RoleAdmin  Role = "admin"
)
