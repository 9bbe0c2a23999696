package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"time"
)

var errTooManyConnections = errors.New("too many connections to servers")

// dial connects to the link's host in the way that the guest did: with verified TLS, or without.
// The link must have a route.
func (l *link) dial(protocols ...string) (net.Conn, error) {
	if spare := l.takeSpare(l.secure); spare != nil {
		return spare, nil
	}
	conn := l.takeSpare(false)
	if conn == nil {
		var err error
		if conn, err = l.dialTCP(); err != nil {
			return nil, err
		}
	}
	if !l.secure {
		return conn, nil
	}
	return l.handshake(conn, l.host, protocols)
}

// keepSpare saves a connection for the next dial, so that the server sees one connection and not two.
func (l *link) keepSpare(server *stream) {
	if len(server.unread) > 0 { // A server that spoke unasked is of no use to HTTP or TLS.
		_ = server.Close()
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.spare, l.spareSecure = server.Conn, l.secure
}

func (l *link) takeSpare(secure bool) net.Conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.spareSecure != secure {
		return nil
	}
	spare := l.spare
	l.spare = nil
	return spare
}

func (l *link) dialTCP() (net.Conn, error) {
	// nextAddress is how long to wait for one address while others are untried.
	const nextAddress = 3 * time.Second
	r := l.route.Load()
	if r.proxied {
		host := l.host
		if !r.byName {
			host = r.addrs[0].String()
		}
		return l.tunnel(net.JoinHostPort(host, strconv.Itoa(int(l.port))))
	}
	last := len(r.addrs) - 1
	for _, addr := range r.addrs[:last] {
		if conn, err := l.connect(netip.AddrPortFrom(addr, l.port).String(), nextAddress); err == nil {
			return conn, nil
		}
	}
	return l.connect(netip.AddrPortFrom(r.addrs[last], l.port).String(), patience)
}

// connect is the only place where the gateway opens a connection.
func (l *link) connect(address string, limit time.Duration) (net.Conn, error) {
	if !l.live() {
		return nil, net.ErrClosed
	}
	if !l.step.upstreams.take() {
		return nil, errTooManyConnections
	}
	dialer := net.Dialer{Timeout: limit, Resolver: l.gateway.resolver}
	conn, err := dialer.DialContext(l.ctx, "tcp", address)

	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && l.ctx.Err() != nil {
		reset(conn)
		err = net.ErrClosed
	}
	if err != nil {
		l.step.upstreams.give()
		return nil, err
	}
	s := &socket{Conn: conn, link: l}
	l.sockets[s] = struct{}{}
	return s, nil
}

func (l *link) handshake(conn net.Conn, host string, protocols []string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(l.ctx, patience)
	defer cancel()
	secured := gatherTLS(conn, tls.Client, &tls.Config{ServerName: host, RootCAs: l.gateway.roots(), NextProtos: protocols})
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	if secured.ConnectionState().NegotiatedProtocol == "h2" {
		return secured.Conn, nil // net/http speaks it over no other type, and gathers what it reads by itself.
	}
	return secured, nil
}
