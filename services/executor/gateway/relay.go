package gateway

import (
	"errors"
	"io"
	"net"
	"sync"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

// pass carries bytes that the gateway does not read. The server is dialled unless it is given.
func (l *link) pass(use policy.Use, guest, server *stream, agreed string) {
	v, done := l.admit(l.ask(use))
	defer done()
	d := events.Decision{Reason: v.reason, Address: v.address, Protocol: "tcp", Claimed: l.claimed}
	if use == policy.Passthrough {
		d.Protocol = "tls"
	}
	if !l.record(d) || !v.reason.Allows() {
		return
	}
	if server == nil {
		var err error
		if server, err = l.dialOpaque(agreed); err != nil {
			if d.Reason = refusalIn(err); d.Reason != "" {
				l.record(d)
			}
			l.abort()
			return
		}
	}
	var both sync.WaitGroup
	both.Go(func() { l.pump(server, guest) })
	l.pump(guest, server)
	both.Wait()
}

func (l *link) dialOpaque(agreed string) (*stream, error) {
	var protocols []string
	if agreed != "" {
		protocols = []string{agreed}
	}
	conn, err := l.dial(protocols...)
	if err != nil {
		return nil, err
	}
	return &stream{Conn: conn}, nil
}

// pump copies one direction. After a clean end the other direction goes on, as TCP's half-close has it.
func (l *link) pump(dst, src *stream) {
	readErr := l.copyBytes(dst, src)
	if halfErr := dst.CloseWrite(); readErr != nil || errors.Is(halfErr, errors.ErrUnsupported) {
		interrupt(dst)
	}
}

// copyBytes returns only src's errors. When dst takes no more, what it had sent must still get through.
func (l *link) copyBytes(dst, src *stream) error {
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	for {
		n, err := src.Read(buf[:])
		if n > 0 {
			if _, err := dst.Write(buf[:n]); err != nil {
				return nil
			}
		}
		// A full buffer shows a bulk transfer, which is worth a pipe's two descriptors.
		if to, from := bareTCP(dst), bareTCP(src); n == len(buf) && len(src.unread) == 0 && to != nil && from != nil {
			if spliced, err := splice(to, from, l.step.session.held); spliced {
				l.live() // This cuts the link if it was the lease that stopped it.
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// bareTCP returns the connection under conn if no TLS lies between, and else nil.
func bareTCP(conn net.Conn) *net.TCPConn {
	switch conn := conn.(type) {
	case *stream:
		return bareTCP(conn.Conn)
	case *socket:
		return bareTCP(conn.Conn)
	case *net.TCPConn:
		return conn
	}
	return nil
}
