package gateway

import (
	"cmp"
	"crypto/tls"
	"net"
	"sync"
)

// The most that a TLS record holds, and the most that it takes on the wire.
const (
	largestRecord = 16 << 10
	largestSealed = largestRecord + 2<<10 + 5
)

// gatheredTLS moves many records at a time. By itself crypto/tls returns one from a read, and makes a system
// call for each that it writes.
type gatheredTLS struct {
	*tls.Conn
	under   *gatherer
	writing sync.Mutex
}

func gatherTLS(conn net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) *gatheredTLS {
	under := &gatherer{Conn: conn}
	return &gatheredTLS{Conn: side(under, config), under: under}
}

// Read waits only for the first record. If that is a large one, it goes on while the kernel surely has another whole.
func (c *gatheredTLS) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n < largestRecord/2 || n == len(p) {
		return n, err
	}
	for records := waiting(c.under.Conn) / largestSealed; records > 0 && n < len(p) && err == nil; records-- {
		var more int
		more, err = c.Conn.Read(p[n:])
		n += more
	}
	return n, err
}

func (c *gatheredTLS) Write(p []byte) (int, error) {
	if len(p) <= largestRecord {
		return c.Conn.Write(p)
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	room := takeBatch()
	if room == nil {
		return c.Conn.Write(p)
	}
	defer room.giveBack()
	c.under.begin(room)
	n, err := c.Conn.Write(p)
	if err = cmp.Or(err, c.under.end()); err != nil {
		return 0, err
	}
	return n, nil
}

// gatherer holds back what is written between begin and end, up to a buffer at a time.
type gatherer struct {
	net.Conn
	// mu keeps in order the records that TLS itself sends meanwhile, such as an alert.
	mu   sync.Mutex
	room *batchBuffer
	held int
}

func (g *gatherer) begin(room *batchBuffer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.room = room
}

func (g *gatherer) Write(record []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.room == nil {
		return g.Conn.Write(record)
	}
	if g.held+len(record) > len(g.room) {
		if err := g.flush(); err != nil {
			return 0, err
		}
	}
	g.held += copy(g.room[g.held:], record)
	return len(record), nil
}

func (g *gatherer) end() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	err := g.flush()
	g.room = nil
	return err
}

func (g *gatherer) flush() error {
	_, err := g.Conn.Write(g.room[:g.held])
	g.held = 0
	return err
}
