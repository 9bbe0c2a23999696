package gateway

import (
	"context"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

// link is one connection of the guest's, with the connections that were made for it. It goes to one
// host and port for all its life, and shares nothing with another link.
type link struct {
	step    *step
	gateway *Gateway
	host    string
	port    uint16
	guest   *socket
	ctx     context.Context
	cancel  context.CancelFunc

	// These are settled before any request is served.
	secure bool
	// objection, if set, denies everything on the link. claimed is the name in SNI, if it was another.
	objection events.NetworkReason
	claimed   string

	recorded atomic.Bool
	handlers sync.WaitGroup

	resolving sync.Mutex
	route     atomic.Pointer[route]

	mu       sync.Mutex
	sockets  map[*socket]struct{}
	carrying map[*policy.Ask]struct{}
	// spare was dialled before it was known what the guest would send.
	spare       net.Conn
	spareSecure bool
}

func newLink(st *step, conn net.Conn, host string, port uint16) *link {
	l := &link{
		step: st, gateway: st.session.gateway, host: host, port: port,
		sockets: map[*socket]struct{}{}, carrying: map[*policy.Ask]struct{}{},
	}
	unpace(conn)
	l.guest = &socket{Conn: conn, link: l}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	return l
}

func (l *link) ask(use policy.Use) policy.Ask {
	return policy.Ask{Use: use, Host: l.host, Port: l.port}
}

// judge decides by the policy now in force, and by each address that the link may dial, if it has any yet.
func (l *link) judge(a policy.Ask) events.NetworkReason {
	if l.objection != "" {
		return l.objection
	}
	return l.route.Load().judge(l.step.policy.Load(), a)
}

// admit decides for good, resolving the name if all else allows. Until done is called, narrowing
// the policy so that it denies a closes the link.
func (l *link) admit(a policy.Ask) (verdict verdict, done func()) {
	l.mu.Lock()
	l.carrying[&a] = struct{}{}
	l.mu.Unlock()
	done = func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.carrying, &a)
	}
	if verdict.reason = l.judge(a); !verdict.reason.Allows() {
		return verdict, done
	}
	if verdict = l.resolve(); verdict.reason.Allows() {
		verdict.reason = l.judge(a)
	}
	return verdict, done
}

// survives reports whether a new policy allows all that the link is carrying, and leaves its host
// open. A link that was denied already survives, so that it can go on saying why.
func (l *link) survives(before, p *policy.Policy) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	r, connect := l.route.Load(), l.ask(policy.Connect)
	for a := range l.carrying {
		if !r.judge(p, *a).Allows() && r.judge(before, *a).Allows() {
			return false
		}
	}
	return l.port == dnsPort || r.judge(p, connect).Allows() || !r.judge(before, connect).Allows()
}

// record writes a decision about the link's host. If it returns false, nothing may be forwarded.
func (l *link) record(d events.Decision) bool {
	l.recorded.Store(true)
	d.Host, d.Port = l.host, l.port
	return l.step.journal.Record(d, l.entry(d.Reason)) == nil
}

// entry returns what network.allow lacks, if that is all that stands in the way.
func (l *link) entry(reason events.NetworkReason) string {
	// For an address that the guest wrote itself, one entry both lists it and vouches for it.
	if reason != events.NetNotAllowed && (reason != events.NetPrivateAddress || !policy.WorthListing(l.host)) {
		return ""
	}
	if addr, ok := l.knownAddress(); ok && l.gateway.isOwn(addr) {
		return ""
	}
	return policy.Entry(l.host, l.port)
}

// live reports whether bytes may be forwarded, and cuts the link if the lease is lost.
func (l *link) live() bool {
	if l.ctx.Err() == nil && !l.step.session.held() {
		l.abort()
	}
	return l.ctx.Err() == nil
}

// enter counts a request's handler, unless the link is over.
func (l *link) enter() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return false
	}
	l.handlers.Add(1)
	return true
}

// stop keeps the link from starting anything more, and returns its connections to servers.
func (l *link) stop() []*socket {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cancel()
	return slices.Collect(maps.Keys(l.sockets))
}

// abort cuts the link at once, and drops what the kernel has yet to send.
func (l *link) abort() {
	for _, s := range l.stop() {
		reset(s.Conn)
	}
	reset(l.guest.Conn)
}

// finish ends the link in good order.
func (l *link) finish() {
	for _, s := range l.stop() {
		_ = s.Close()
	}
	// To close with input unread would reset the connection, and could destroy the last response.
	if closeWrite(l.guest) == nil {
		_ = l.guest.SetReadDeadline(time.Now().Add(shortPatience))
		_, _ = io.Copy(io.Discard, l.guest)
	}
	_ = l.guest.Conn.Close()
	l.handlers.Wait()
}
