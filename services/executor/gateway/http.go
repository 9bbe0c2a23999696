package gateway

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway/broker"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

// serveHTTP serves requests until the guest's connection is over. TLS, if any, has been opened already.
func (l *link) serveHTTP(guest *stream, speaks protocol) {
	const mostStreams = 128
	up := newUpstream(l, speaks)
	defer up.close()
	conn := &lent{stream: guest, link: l, speaks: speaks, returned: make(chan struct{})}
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			conn.answering.Store(true)
			if !l.enter() {
				panic(http.ErrAbortHandler)
			}
			defer l.handlers.Done()
			l.recorded.Store(true) // Every exchange writes a line, perhaps after the guest has gone.
			newExchange(l, up, w, r).serve()
		}),
		BaseContext:                  func(net.Listener) context.Context { return l.ctx },
		ConnState:                    conn.noteState,
		Protocols:                    new(http.Protocols),
		HTTP2:                        &http.HTTP2Config{MaxConcurrentStreams: mostStreams, CountError: conn.noteHTTP2Error},
		MaxHeaderBytes:               longestHeader,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.New(io.Discard, "", 0),
	}
	server.Protocols.SetHTTP1(speaks == http1)
	server.Protocols.SetUnencryptedHTTP2(speaks == http2)

	_ = server.Serve(&oneConn{conn: conn}) // It returns as soon as the connection is being served.
	<-conn.returned
	if conn.heard.Load() && !l.recorded.Load() { // The guest began to speak HTTP, and no request came of it.
		reason := l.judge(l.ask(policy.Connect))
		if reason.Allows() {
			reason = events.NetBadRequest
		}
		l.recordUnread(reason)
	}
}

// recordUnread records a denial of HTTP whose method and path are not known.
func (l *link) recordUnread(reason events.NetworkReason) {
	l.record(events.Decision{Reason: reason, Protocol: l.scheme(), Claimed: l.claimed})
}

func (l *link) scheme() string {
	if l.secure {
		return "https"
	}
	return "http"
}

// exchange is one request and its response.
type exchange struct {
	link *link
	up   *upstream
	w    http.ResponseWriter
	in   *http.Request
	// target is the path and query as the guest wrote them.
	target, path, query string
	decision            events.Decision
	guard               *broker.Guard
}

func newExchange(l *link, up *upstream, w http.ResponseWriter, r *http.Request) *exchange {
	x := &exchange{link: l, up: up, w: w, in: r, target: r.RequestURI}
	if r.URL.IsAbs() {
		x.target = r.URL.RequestURI()
	}
	x.path, x.query, _ = strings.Cut(x.target, "?")
	x.decision = events.Decision{Method: r.Method, Path: x.path, Protocol: l.scheme(), Claimed: l.claimed}
	return x
}

func (x *exchange) serve() {
	l := x.link
	if reason := x.malformed(); reason != "" {
		x.refuse(reason)
		return
	}
	if !l.step.requests.take() {
		x.refuse(events.NetTooManyConnections)
		return
	}
	defer l.step.requests.give()

	ask := l.ask(policy.HTTP)
	ask.Request = policy.ReadRequest(x.in.Method, x.path, x.in.Header)
	if l.step.session.refusePush && l.judge(ask).Allows() && ask.Request.Pushes(x.target, x.in.Header) {
		x.refuse(events.NetPush)
		return
	}
	v, done := l.admit(ask)
	defer done()
	if x.decision.Address = v.address; !v.reason.Allows() {
		x.refuse(v.reason)
		return
	}

	header := x.outgoingHeader()
	outcome := l.step.session.broker.Apply(broker.Request{Ask: ask, TLS: l.secure, Query: x.query, Header: header}, time.Now())
	x.decision.Credential, x.guard = strings.Join(outcome.Credentials, ","), outcome.Guard
	if outcome.Refusal != "" {
		if outcome.RetryAfter > 0 {
			x.w.Header().Set("Retry-After", strconv.Itoa(int(outcome.RetryAfter/time.Second)+1))
		}
		x.refuse(outcome.Refusal)
		return
	}
	if x.decision.Reason = v.reason; !l.record(x.decision) {
		panic(http.ErrAbortHandler)
	}
	x.guard.Prepare(header)
	x.forward(header)
}

// malformed returns the reason, if any, for which no rule could allow the request.
func (x *exchange) malformed() events.NetworkReason {
	// HTTP/2 can carry a space in a path, which would end the path early on the way out as HTTP/1.1.
	unsafe := func(c rune) bool { return c <= ' ' || c == 0x7f }
	switch {
	case strings.EqualFold(x.in.Method, http.MethodConnect):
		x.decision.Path, x.decision.Claimed = "", printable(x.in.Host)
		return events.NetTunnel
	case !x.hostAgrees():
		x.decision.Claimed = printable(x.in.Host)
		return events.NetHostMismatch
	case !strings.HasPrefix(x.target, "/") && x.target != "*", strings.ContainsFunc(x.target, unsafe):
		return events.NetAmbiguousPath
	}
	return ""
}

func (x *exchange) hostAgrees() bool {
	written := x.in.Host
	host := strings.TrimSuffix(written, ":"+strconv.Itoa(int(x.link.port)))
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") && strings.Contains(host, ":") {
		host = host[1 : len(host)-1]
	}
	// Only HTTP/1.0 may name no host. Beyond ASCII, two parsers may not agree on what a name is.
	return written == "" || printable(written) == written && x.link.is(host)
}
