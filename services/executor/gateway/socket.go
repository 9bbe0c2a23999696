package gateway

import (
	"errors"
	"net"
	"slices"
	"time"
)

// socket is a real connection at either end of a link. Every byte that the gateway sends passes its Write.
type socket struct {
	net.Conn
	link *link
}

func (s *socket) Write(p []byte) (int, error) {
	if !s.link.live() {
		return 0, net.ErrClosed
	}
	return s.Conn.Write(p)
}

func (s *socket) CloseWrite() error { return closeWrite(s.Conn) }

func (s *socket) Close() error {
	l := s.link
	l.mu.Lock()
	if _, counted := l.sockets[s]; counted {
		delete(l.sockets, s)
		l.step.upstreams.give()
	}
	l.mu.Unlock()
	return s.Conn.Close()
}

// stream is a connection whose first bytes can be looked at, and then read again.
type stream struct {
	net.Conn
	unread []byte
}

func (s *stream) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		return s.Conn.Read(p)
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *stream) CloseWrite() error { return closeWrite(s.Conn) }

// fill reads once more, without consuming.
func (s *stream) fill() error {
	const room = 4 << 10
	s.unread = slices.Grow(s.unread, room)
	n, err := s.Conn.Read(s.unread[len(s.unread):cap(s.unread)])
	s.unread = s.unread[:len(s.unread)+n]
	return err
}

func (s *stream) fillWithin(limit time.Duration) error {
	_ = s.SetReadDeadline(time.Now().Add(limit))
	defer s.SetReadDeadline(time.Time{}) //nolint:errcheck // It fails only on a closed connection.
	return s.fill()
}

// interrupt ends any read that is waiting on conn.
func interrupt(conn net.Conn) { _ = conn.SetReadDeadline(time.Unix(1, 0)) }

func closeWrite(conn any) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

func reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
