package gateway

import (
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway/journal"
	"github.com/triplane-run/triplane/services/executor/gateway/names"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

const (
	// mostOpen bounds each of: the guest's connections, the requests in flight, and connections to servers.
	mostOpen = 1024
	// mostWildcardNames bounds what a guest can spell out to a name server through a wildcard rule.
	mostWildcardNames = 256

	dnsPort = 53
)

// step is the policy in force, and everything that is open under it.
type step struct {
	session *Session
	journal *journal.Journal
	policy  atomic.Pointer[policy.Policy]

	requests, upstreams quota
	serving             sync.WaitGroup

	mu            sync.Mutex
	ended         bool
	links         map[*link]struct{}
	wildcardNames map[string]struct{}
}

func newStep(s *Session, p policy.Policy, j *journal.Journal) *step {
	st := &step{session: s, journal: j, links: map[*link]struct{}{}, wildcardNames: map[string]struct{}{}}
	st.policy.Store(&p)
	return st
}

func (st *step) serve(conn net.Conn, dst netip.AddrPort) {
	host, named := st.session.names.Name(dst.Addr())
	if !named {
		host = dst.Addr().String()
	}
	l := newLink(st, conn, host, dst.Port())
	if !st.add(l) {
		l.abort()
		return
	}
	defer st.remove(l)
	defer l.finish()
	if dst.Port() == dnsPort {
		l.serveDNS(dst.Addr())
		return
	}
	if !named && names.Range().Contains(dst.Addr()) {
		l.objection = events.NetBadName
	}
	l.serve()
}

func (st *step) add(l *link) bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.ended {
		return false
	}
	if len(st.links) >= mostOpen {
		l.record(events.Decision{Reason: events.NetTooManyConnections, Protocol: "tcp"})
		return false
	}
	st.links[l] = struct{}{}
	st.serving.Add(1)
	return true
}

func (st *step) remove(l *link) {
	st.mu.Lock()
	defer st.mu.Unlock()
	delete(st.links, l)
	st.serving.Done()
}

func (st *step) open() []*link {
	st.mu.Lock()
	defer st.mu.Unlock()
	return slices.Collect(maps.Keys(st.links))
}

// narrow stores the policy before it looks at the links, and a link notes what it carries before it
// looks at the policy. So whichever comes second sees the other.
func (st *step) narrow(to contract.StepNetwork) {
	before := st.policy.Load()
	after := new(before.Narrow(to))
	st.policy.Store(after)
	for _, l := range st.open() {
		if !l.survives(before, after) {
			l.record(events.Decision{Reason: events.NetTightened, Protocol: "tcp"})
			l.abort()
		}
	}
}

func (st *step) end() ([]events.Blocked, error) {
	st.mu.Lock()
	st.ended = true
	st.mu.Unlock()
	for _, l := range st.open() {
		l.abort()
	}
	st.serving.Wait()
	return st.journal.Close()
}

// mayResolve counts a name that is about to be shown to a name server.
func (st *step) mayResolve(name string) bool {
	if !st.policy.Load().OnlyByWildcard(name) {
		return true
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	if len(st.wildcardNames) < mostWildcardNames {
		st.wildcardNames[name] = struct{}{}
	}
	_, counted := st.wildcardNames[name]
	return counted
}

// quota counts up to mostOpen.
type quota struct{ used atomic.Int32 }

func (q *quota) take() bool {
	if q.used.Add(1) > mostOpen {
		q.give()
		return false
	}
	return true
}

func (q *quota) give() { q.used.Add(-1) }
