package gateway

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"regexp"
	"sync"
	"sync/atomic"

	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway/broker"
	"github.com/triplane-run/triplane/services/executor/gateway/ca"
	"github.com/triplane-run/triplane/services/executor/gateway/journal"
	"github.com/triplane-run/triplane/services/executor/gateway/names"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

// Grant lets a job use a secret without holding it.
type Grant = broker.Grant

// Rate bounds the use of a Grant.
type Rate = broker.Rate

// Job is what the gateway needs to know of one assignment.
type Job struct {
	// Network is as package contract resolves it.
	Network contract.Network
	// Ceiling is nil for a job that no policy covers.
	Ceiling *events.Ceiling
	// Grants need a Network whose CredentialMode is host_brokered.
	Grants []Grant
	// RefusePush denies every git push that the gateway can read, whoever's password it carries.
	RefusePush bool
	// Redact are patterns to keep out of the log, as the secrets of Grants and well-known tokens are.
	Redact []*regexp.Regexp
	// Held reports whether the executor still holds its lease. It is required, and is called before
	// every write from many goroutines, so it must be quick. Once it is false, nothing is forwarded.
	Held func() bool
	// Follows, if set, is the closed session of the assignment's last sandbox, which had the same grants.
	// The new one keeps its CA, its placeholders and what it used of each rate.
	Follows *Session
}

// Step is one try of one command.
type Step struct {
	Name string
	Try  int
	// Network narrows the contract's. Nil leaves it as it is.
	Network *contract.StepNetwork
	// Granted are entries that a reviewer added. They are allowed as well, though deny still wins.
	Granted []string
	// Changes are what became of an open step's network before this try.
	Changes []events.NetworkChange
}

// Session is one sandbox's gateway. Outside a step it denies everything. It is safe for concurrent use.
type Session struct {
	gateway    *Gateway
	network    contract.Network
	ceiling    *events.Ceiling
	refusePush bool
	held       func() bool
	broker     *broker.Broker
	ca         *ca.Authority
	names      names.Table

	// turn is held through Begin, Narrow, End and Close, so that each finds the last one finished.
	turn     sync.Mutex
	closed   bool
	redactor *journal.Redactor
	step     atomic.Pointer[step]
}

// Open starts a session. It fails if a grant is not valid.
func (g *Gateway) Open(job Job) (*Session, error) {
	if job.Held == nil {
		return nil, errors.New("a gateway session needs a lease; set Job.Held")
	}
	if len(job.Grants) > 0 && job.Network.CredentialMode != contract.HostBrokered {
		return nil, fmt.Errorf("credential %q needs network.credential_mode: %s", job.Grants[0].Name, contract.HostBrokered)
	}
	var secrets []redact.Secret
	for _, grant := range job.Grants {
		secrets = append(secrets, redact.Secret{Name: grant.Name, Value: grant.Secret})
	}
	s := &Session{
		gateway: g, network: job.Network, ceiling: job.Ceiling, refusePush: job.RefusePush, held: job.Held,
		redactor: journal.NewRedactor(secrets, job.Redact),
	}
	var err error
	if s.broker, err = broker.New(job.Grants); err != nil {
		return nil, err
	}
	if last := job.Follows; last != nil {
		s.ca, err = last.ca, s.broker.Follow(last.broker)
	} else {
		s.ca, err = ca.New()
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// CA returns the certificate that the guest must trust, as PEM.
func (s *Session) CA() []byte { return s.ca.PEM() }

// Env returns the variables to set in the guest, each to a placeholder for a secret.
func (s *Session) Env() map[string]string { return s.broker.Env() }

// Begin puts a step's policy in force. Until End, each decision goes to log as one line of JSON. If
// log fails, nothing more is let through.
func (s *Session) Begin(st Step, log io.Writer) error {
	s.turn.Lock()
	defer s.turn.Unlock()
	if s.closed || s.step.Load() != nil {
		return fmt.Errorf("step %q cannot begin: the gateway session is closed, or another step has not ended", st.Name)
	}
	p, err := policy.New(s.network, st.Network, st.Granted)
	if err != nil {
		return err
	}
	for _, change := range st.Changes {
		if change.Narrow != nil {
			p = p.Narrow(*change.Narrow)
		} else if p, err = p.Widen(change.Widen); err != nil {
			return err
		}
	}
	if s.ceiling != nil {
		p = p.Under(s.ceiling.Network.Allow)
	}
	s.step.Store(newStep(s, p, journal.New(log, st.Name, st.Try, s.redactor)))
	return nil
}

// Narrow leaves the running step only what the list allows too. By the time it returns, every
// connection that carries anything else is closed.
func (s *Session) Narrow(to contract.StepNetwork) {
	s.turn.Lock()
	defer s.turn.Unlock()
	if st := s.step.Load(); st != nil {
		st.narrow(to)
	}
}

// Policy returns the one in force, and false outside a step.
func (s *Session) Policy() (policy.Policy, bool) {
	if st := s.step.Load(); st != nil {
		return *st.policy.Load(), true
	}
	return policy.Policy{}, false
}

// End closes every connection, finishes the step's log and sums up its first denials. An error means
// that the log is not complete. Outside a step, End does nothing.
func (s *Session) End() ([]events.Blocked, error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	if st := s.step.Swap(nil); st != nil {
		return st.end()
	}
	return nil, nil
}

// Close ends any step, waits until nothing is served any more, and revokes the grants.
func (s *Session) Close() {
	s.turn.Lock()
	defer s.turn.Unlock()
	if st := s.step.Swap(nil); st != nil {
		_, _ = st.end() // A caller who wants the outcome calls End.
	}
	s.closed, s.redactor = true, nil
	s.broker.Revoke()
}

// ServeTCP serves a connection that the guest made to dst, and closes it. It blocks until then.
// Port 53 is DNS whatever the address, and is never forwarded.
func (s *Session) ServeTCP(conn net.Conn, dst netip.AddrPort) {
	st := s.step.Load()
	if st == nil {
		reset(conn)
		return
	}
	st.serve(conn, netip.AddrPortFrom(dst.Addr().Unmap().WithZone(""), dst.Port()))
}

// ServeDNS answers a UDP packet that the guest sent to port 53 of server. It asks nobody, and returns
// nil if no answer is owed.
func (s *Session) ServeDNS(packet []byte, server netip.AddrPort) []byte {
	query, ok := names.ParseQuery(packet)
	st := s.step.Load()
	switch {
	case !ok:
		return nil
	case st == nil:
		return query.NoSuchName()
	}
	return st.answer(query, server.Addr())
}
