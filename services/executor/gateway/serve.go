package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

const (
	// patience bounds a handshake, a lookup or a dial.
	patience = 30 * time.Second
	// shortPatience is for what a guest has most likely sent already, or will never send.
	shortPatience = time.Second
	// headStart is how long a guest has to speak before the server is dialled, in case it speaks first.
	headStart = 5 * time.Millisecond
)

// firstWord is how long a guest that cannot reach a server has to show that it speaks HTTP, and can be told why.
// One that waits for the server to speak is cut off after it.
func firstWord(port uint16) time.Duration {
	switch port {
	case 21, 22, 23, 25, 110, 143, 587, 3306: // FTP, SSH, Telnet, mail and MySQL, whose servers speak first
		return shortPatience
	default: // curl reads its roots once it has connected, which takes seconds on a small share of a processor
		return 10 * time.Second
	}
}

func (l *link) serve() {
	l.carry(&stream{Conn: l.guest}, "")
	if !l.recorded.Load() { // The guest connected and asked for nothing.
		l.record(events.Decision{Reason: l.judge(l.ask(policy.Connect)), Protocol: "tcp", Claimed: l.claimed})
	}
}

// carry finds out what the guest speaks, and serves that. It runs again inside TLS, where the
// handshake may have agreed on a protocol.
func (l *link) carry(guest *stream, agreed string) {
	speaks, server := l.listen(guest, agreed)
	if server != nil && speaks != opaque {
		l.keepSpare(server)
		server = nil
	}
	switch {
	case speaks == http1 || speaks == http2:
		l.serveHTTP(guest, speaks)
	case speaks == handshake && !l.secure:
		l.serveTLS(guest)
	case speaks != undecided:
		l.pass(policy.Opaque, guest, server, agreed)
	}
}

// listen waits until it is clear what the guest speaks. It returns the server too, if it had to dial.
func (l *link) listen(guest *stream, agreed string) (speaks protocol, server *stream) {
	switch agreed {
	case "h2":
		return http2, nil
	case "http/1.1", "http/1.0":
		return http1, nil
	}
	limit := patience
	if !policy.WebPort(l.port) && !l.judge(l.ask(policy.Connect)).Allows() {
		limit = firstWord(l.port)
	}
	if l.judge(l.ask(policy.Opaque)).Allows() {
		if err := guest.fillWithin(headStart); errors.Is(err, os.ErrDeadlineExceeded) {
			if server = l.dialEarly(agreed); server != nil {
				awaitEither(guest, server)
			} else {
				_ = guest.fillWithin(firstWord(l.port))
			}
		}
		if len(guest.unread) == 0 {
			return opaque, server
		}
	}
	var err error
	for speaks = sniff(guest.unread); speaks == undecided && err == nil; speaks = sniff(guest.unread) {
		err = guest.fillWithin(limit)
	}
	if speaks == undecided && len(guest.unread) > 0 && !errors.Is(err, os.ErrDeadlineExceeded) {
		speaks = opaque // It ended too soon to be a request.
	}
	return speaks, server
}

// dialEarly returns nil on any failure, which is met again and reported once the guest has spoken.
// Its line stands for the dial alone: whatever the guest then sends gets a line of its own.
func (l *link) dialEarly(agreed string) *stream {
	v, done := l.admit(l.ask(policy.Opaque))
	defer done()
	dial := events.Decision{Host: l.host, Port: l.port, Reason: v.reason, Address: v.address, Protocol: "connect"}
	if !v.reason.Allows() || l.step.journal.Record(dial, "") != nil {
		return nil
	}
	server, _ := l.dialOpaque(agreed)
	return server
}

// awaitEither returns when one side has spoken or ended.
func awaitEither(guest, server *stream) {
	heard := make(chan struct{})
	go func() {
		defer close(heard)
		_ = server.fill() // An error is met again by the next read.
		interrupt(guest)
	}()
	_ = guest.fill()
	interrupt(server)
	<-heard
	_ = guest.SetReadDeadline(time.Time{})
	_ = server.SetReadDeadline(time.Time{})
}

func (l *link) serveTLS(guest *stream) {
	if l.judge(l.ask(policy.Passthrough)).Allows() {
		_ = guest.SetReadDeadline(time.Now().Add(patience))
		name, ok := guest.serverName()
		_ = guest.SetReadDeadline(time.Time{})
		if _, err := netip.ParseAddr(l.host); ok && (l.is(name) || name == "" && err == nil) {
			l.pass(policy.Passthrough, guest, nil, "")
			return
		}
		l.objection = events.NetHostMismatch
	}

	ctx, cancel := context.WithTimeout(l.ctx, patience)
	defer cancel()
	opened := gatherTLS(guest, tls.Server, &tls.Config{GetConfigForClient: l.greet})
	if opened.HandshakeContext(ctx) != nil {
		if reason := l.judge(l.ask(policy.Connect)); reason.Allows() && l.ctx.Err() == nil {
			l.record(events.Decision{Reason: events.NetHandshake, Protocol: "tls"})
		}
		return
	}
	l.secure = true
	l.carry(&stream{Conn: opened}, opened.ConnectionState().NegotiatedProtocol)
	_ = opened.CloseWrite()
}

// greet completes the handshake for whichever name the guest gives, so that it can read a refusal.
func (l *link) greet(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	name := l.host
	if hello.ServerName != "" && !l.is(hello.ServerName) {
		l.objection, l.claimed = cmp.Or(l.objection, events.NetHostMismatch), printable(hello.ServerName)
		if claimed, err := contract.CanonicalHost(hello.ServerName); err == nil {
			name = claimed
		}
	}
	cert, err := l.step.session.ca.Issue(name)
	if err != nil {
		return nil, err
	}
	// The guest's own first choice comes last, for protocols such as Postgres that insist on theirs.
	protocols := slices.Concat([]string{"h2", "http/1.1"}, hello.SupportedProtos[:min(1, len(hello.SupportedProtos))])
	return &tls.Config{Certificates: []tls.Certificate{*cert}, NextProtos: protocols, SessionTicketsDisabled: true}, nil
}

// is reports whether a name that the guest gave is the link's host.
func (l *link) is(name string) bool {
	if name == l.host {
		return true
	}
	canonical, err := contract.CanonicalHost(name)
	return err == nil && canonical == l.host
}
