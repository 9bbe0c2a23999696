// Package firewall translates a job's network rules and brokered credentials into Vercel's policy. It does no I/O.
package firewall

import (
	"fmt"
	"reflect"

	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Translate fails with sandbox.ErrUnenforceable for what Vercel's rules cannot say.
func Translate(n sandbox.Network) (vercelapi.Policy, error) {
	if !reflect.ValueOf(n).IsZero() {
		return vercelapi.Policy{}, fmt.Errorf("a network %w on Vercel", sandbox.ErrUnenforceable)
	}
	return vercelapi.Policy{}, nil
}
