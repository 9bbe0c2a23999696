// Package broker adds a job's credentials to its requests, and keeps them out of the responses.
package broker

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

// Broker holds one job's grants. It is safe for concurrent use.
type Broker struct {
	mu     sync.Mutex
	grants []*grant
	guard  *Guard
	// The guard looks for secrets, and for the latest Basic tokens that were made from a guest's own.
	secrets, tokens []redact.Secret
	// accounts has one for each grant, and is kept when they are revoked.
	accounts []*account
}

// New checks the grants, and makes a placeholder for each.
func New(grants []Grant) (*Broker, error) {
	b := &Broker{}
	for _, from := range grants {
		g, err := prepare(from)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(b.grants, func(other *grant) bool { return g.GuestEnv != "" && other.GuestEnv == g.GuestEnv }); i >= 0 {
			if b.grants[i].Secret != g.Secret {
				return nil, fmt.Errorf("credentials %q and %q both set %s in the guest; rename one", b.grants[i].Name, g.Name, g.GuestEnv)
			}
			g.placeholder = b.grants[i].placeholder // One secret, granted for several hosts.
		}
		b.grants, b.accounts = append(b.grants, g), append(b.accounts, g.account)
		b.secrets = append(b.secrets, redact.Secret{Name: g.Name, Value: g.Secret})
		if g.BasicUser != "" {
			b.secrets = append(b.secrets, redact.Secret{Name: g.Name, Value: g.basicToken()})
		}
	}
	b.guard = NewGuard(b.secrets)
	return b, nil
}

// Follow takes over the placeholders, and what has been used of each rate, from a revoked broker that had
// the same grants. It must come before any other use of b.
func (b *Broker) Follow(last *Broker) error {
	last.mu.Lock()
	defer last.mu.Unlock()
	if last.grants != nil || len(last.accounts) != len(b.grants) {
		return errors.New("the last sandbox's credentials are still in force, or were other ones")
	}
	b.accounts = last.accounts
	for i, g := range b.grants {
		g.account = b.accounts[i]
	}
	return nil
}

// Env returns the guest's variables, each set to a placeholder.
func (b *Broker) Env() map[string]string {
	b.mu.Lock()
	defer b.mu.Unlock()
	env := map[string]string{}
	for _, g := range b.grants {
		if g.GuestEnv != "" {
			env[g.GuestEnv] = g.placeholder
		}
	}
	return env
}

// Guards reports whether the host has a grant, so that its responses must be checked.
func (b *Broker) Guards(host string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.ContainsFunc(b.grants, func(g *grant) bool { return g.host == host })
}

// Revoke forgets every grant.
func (b *Broker) Revoke() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.grants, b.guard, b.secrets, b.tokens = nil, nil, nil, nil
}

// Request is an allowed request on its way out.
type Request struct {
	policy.Ask
	TLS    bool
	Query  string
	Header http.Header
}

// Outcome is what the broker made of a request.
type Outcome struct {
	// Refusal, if set, is why the request must not go on.
	Refusal    events.NetworkReason
	RetryAfter time.Duration
	// Credentials names those that were added, or the one that was refused.
	Credentials []string
	// Guard is set for every request to a host that has a grant, since what a server was sent once it
	// may show at any time.
	Guard *Guard
}

// Apply sets the header of each grant that covers the request. Where two use the same header, the
// one whose placeholder the request carries wins, and else the first.
func (b *Broker) Apply(r Request, now time.Time) Outcome {
	b.mu.Lock()
	defer b.mu.Unlock()
	var asked, others []*grant
	for _, g := range b.grants {
		switch {
		case g.host != r.Host:
		case r.carries(g.placeholder):
			asked = append(asked, g)
		default:
			others = append(others, g)
		}
	}
	if asked == nil && others == nil {
		return Outcome{}
	}

	var chosen []*grant
	var refused Outcome
	for i, g := range slices.Concat(asked, others) {
		switch objection := g.objection(r); {
		case objection == "":
			if len(g.substitutes(r.Header)) > 0 || !slices.ContainsFunc(chosen, func(c *grant) bool { return c.header == g.header }) {
				chosen = append(chosen, g)
			}
		case refused.Refusal == "" && (i < len(asked) || objection == events.NetCredentialReadOnly):
			refused = Outcome{Refusal: objection, Credentials: []string{g.Name}}
		}
	}
	if chosen == nil && refused.Refusal != "" {
		return refused
	}
	return b.spend(chosen, r.Header, now)
}

func (b *Broker) spend(chosen []*grant, header http.Header, now time.Time) Outcome {
	for _, g := range chosen {
		if wait := g.wait(now); wait > 0 {
			return Outcome{Refusal: events.NetCredentialRate, RetryAfter: wait, Credentials: []string{g.Name}}
		}
	}
	var outcome Outcome
	written := header.Get("Authorization")
	for _, g := range chosen {
		g.uses = append(g.uses, now)
		g.addTo(header)
		outcome.Credentials = append(outcome.Credentials, g.Name)
	}
	if sent := header.Get("Authorization"); sent != written {
		b.guardBasic(sent)
	}
	outcome.Guard = b.guard
	return outcome
}

// guardBasic adds a Basic token to the guard, which does not know a short secret by its base64.
func (b *Broker) guardBasic(authorization string) {
	const mostTokens = 16 // The guest chooses the user name, and so how many there are.
	value, basic := strings.CutPrefix(authorization, "Basic ")
	known := func(s redact.Secret) bool { return s.Value == value }
	if !basic || slices.ContainsFunc(b.secrets, known) || slices.ContainsFunc(b.tokens, known) {
		return
	}
	b.tokens = append(b.tokens, redact.Secret{Value: value})
	b.tokens = b.tokens[max(0, len(b.tokens)-mostTokens):]
	b.guard = NewGuard(slices.Concat(b.secrets, b.tokens))
}

// objection returns why the grant does not cover a request to its host, or nothing if it does.
func (g *grant) objection(r Request) events.NetworkReason {
	switch {
	case !slices.Contains(g.ports, r.Port) || !r.Request.Within(nil, g.Paths).Allows():
		return events.NetCredentialScope
	case g.GitReadOnly && !r.reads():
		return events.NetCredentialReadOnly
	case !r.Request.Within(g.Methods, nil).Allows() || r.traces():
		return events.NetCredentialScope
	case !r.TLS && !g.PlainHTTP:
		return events.NetCredentialPlainHTTP
	}
	return ""
}

func (r Request) carries(placeholder string) bool {
	user, password, _ := (&http.Request{Header: r.Header}).BasicAuth()
	texts := []string{r.Query, user, password}
	for _, values := range r.Header {
		texts = append(texts, values...)
	}
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, placeholder) })
}

// traces reports whether the answer would be the request itself.
func (r Request) traces() bool {
	return slices.Contains(r.Request.Methods, http.MethodTrace) || slices.Contains(r.Request.Methods, "TRACK")
}
