package view

import (
	"io"
	"strings"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

// Tokens prints a table of them.
func Tokens(w io.Writer, tokens []events.Token) error {
	table := newTable(w, "ID", "HOLDER", "ROLES", "MADE BY", "STATE")
	for _, t := range tokens {
		table.row(t.ID, t.Holder, Roles(t.Roles), t.CreatedBy, tokenState(t))
	}
	return table.Flush()
}

func tokenState(t events.Token) string {
	switch {
	case !t.RevokedAt.IsZero():
		return "revoked by " + t.RevokedBy
	case t.Expired(time.Now()):
		return "expired"
	case !t.ExpiresAt.IsZero():
		return "active until " + When(t.ExpiresAt)
	default:
		return "active"
	}
}

// Roles joins them with commas.
func Roles(roles []events.Role) string {
	var names []string
	for _, role := range roles {
		names = append(names, string(role))
	}
	return strings.Join(names, ",")
}
