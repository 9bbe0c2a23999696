package executor

import (
	"strings"
	"sync"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/services/executor/gateway"
)

// loans are secrets that local commands lent. They are in memory only.
type loans struct {
	mu     sync.Mutex
	grants map[string]*gateway.Grant
}

// Lend lets a job whose contract names the loan send a secret to one host, until end is called. The guest
// finds a placeholder in the variable.
func (e *Executor) Lend(name, variable, host, secret string) (end func(), err error) {
	grant := &gateway.Grant{Name: variable, Secret: secret, Host: host, GuestEnv: variable, AnyHeader: true}
	if err := grant.Validate(); err != nil {
		return nil, err
	}
	l := &e.loans
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.grants == nil {
		l.grants = map[string]*gateway.Grant{}
	}
	l.grants[name] = grant
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.grants[name] == grant {
			delete(l.grants, name)
		}
	}, nil
}

func (l *loans) get(name string) (gateway.Grant, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if grant := l.grants[name]; grant != nil && strings.HasPrefix(name, config.LoanPrefix) {
		return *grant, true
	}
	return gateway.Grant{}, false
}
