package gateway

import (
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/triplane-run/triplane/pkg/events"
)

// lent is a connection that net/http serves but does not close, so that the link can end it in good order.
// It records the requests that net/http rejects, which no handler sees.
type lent struct {
	*stream
	link   *link
	speaks protocol
	// heard is set by the guest's first byte, and answering from a handler's start to its response's end.
	heard, answering atomic.Bool

	once     sync.Once
	returned chan struct{}
}

func (c *lent) Read(p []byte) (int, error) {
	n, err := c.stream.Read(p)
	if n > 0 {
		c.heard.Store(true)
	}
	return n, err
}

// Write knows a rejection in HTTP/1 as a response for which no handler ran.
func (c *lent) Write(p []byte) (int, error) {
	if c.speaks == http1 && !c.answering.Swap(true) && c.heard.Load() {
		c.link.recordUnread(events.NetBadRequest)
	}
	return c.stream.Write(p)
}

func (c *lent) noteState(_ net.Conn, state http.ConnState) {
	if state == http.StateIdle {
		c.answering.Store(false)
	}
}

// noteHTTP2Error leaves out the kinds that a sound client can cause, such as data for a stream just closed.
func (c *lent) noteHTTP2Error(kind string) {
	if strings.Contains(kind, "PROTOCOL_ERROR") {
		c.link.recordUnread(events.NetBadRequest)
	}
}

func (c *lent) Close() error {
	c.once.Do(func() {
		interrupt(c)
		close(c.returned)
	})
	return nil
}

// oneConn is a listener that accepts one connection.
type oneConn struct {
	conn  net.Conn
	taken bool
}

func (o *oneConn) Accept() (net.Conn, error) {
	if o.taken {
		return nil, net.ErrClosed
	}
	o.taken = true
	return o.conn, nil
}

func (o *oneConn) Close() error   { return nil }
func (o *oneConn) Addr() net.Addr { return o.conn.LocalAddr() }
