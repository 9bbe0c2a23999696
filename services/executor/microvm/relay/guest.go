package relay

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// lookupPatience is how long a lookup may hold up the next. The gateway answers at once, or never.
	lookupPatience = 3 * time.Second
	// lastWords is how long Settle waits for what the dead have left in their sockets.
	lastWords = time.Second
)

// Guest is the VM's end, and the gateway of the trap there.
type Guest struct {
	*link
	lastID         atomic.Uint32
	lookups, pings exchange
	// settling is set while nobody is left to read an answer.
	settling atomic.Bool
	ended    chan struct{}
}

// exchange is a kind of question, of which one is open at a time.
type exchange struct {
	asking  sync.Mutex
	replies chan frame
}

// NewGuest takes over a stream to [Serve].
func NewGuest(stream io.ReadWriter) *Guest {
	g := &Guest{link: newLink(stream), ended: make(chan struct{})}
	// There is room for replies that came too late, beside the one that is wanted.
	g.lookups.replies, g.pings.replies = make(chan frame, 16), make(chan frame, 1)
	go g.listen()
	return g
}

// listen never sends or waits, so the host may do both.
func (g *Guest) listen() {
	defer close(g.ended)
	defer g.resetAll()
	for {
		f, err := g.receive()
		switch {
		case err != nil:
			return
		case f.kind == kindAnswer:
			g.lookups.offer(f)
		case f.kind == kindPong:
			g.pings.offer(f)
		case g.deliver(f) != nil:
			return
		}
	}
}

func (e *exchange) offer(f frame) {
	f.payload = bytes.Clone(f.payload)
	select {
	case e.replies <- f:
	default:
	}
}

// ask returns nil if no reply comes before giveUp fires, or the stream ends.
func (g *Guest) ask(e *exchange, k kind, payload []byte, giveUp <-chan time.Time) []byte {
	e.asking.Lock()
	defer e.asking.Unlock()
	for len(e.replies) > 0 {
		<-e.replies
	}
	id := g.lastID.Add(1)
	g.send(k, id, payload)
	for {
		select {
		case f := <-e.replies:
			if f.id == id {
				return f.payload
			}
		case <-giveUp:
			return nil
		case <-g.ended:
			return nil
		}
	}
}

// CA implements [sandbox.Gateway]. The root that the VM is shown has the certificate already.
func (*Guest) CA() []byte { return nil }

// ServeTCP implements [sandbox.Gateway] for a TCP connection. It returns as soon as the host has been
// told of it, and goes on in the background.
func (g *Guest) ServeTCP(conn net.Conn, dst netip.AddrPort) {
	p := newPipe(g.link, g.lastID.Add(1), conn.(*net.TCPConn))
	if !g.add(p) {
		_ = p.conn.SetLinger(0)
		conn.Close()
		return
	}
	g.send(kindOpen, p.id, encodeAddress(dst))
	go p.run()
}

// ServeDNS implements [sandbox.Gateway].
func (g *Guest) ServeDNS(packet []byte, server netip.AddrPort) []byte {
	patience := lookupPatience
	if g.settling.Load() {
		patience = 0
	}
	if answer := g.ask(&g.lookups, kindLookup, append(encodeAddress(server), packet...), time.After(patience)); len(answer) > 0 {
		return answer
	}
	return nil
}

// Ping tells the host that the guest lives, and returns the host's time.
func (g *Guest) Ping() (time.Time, error) {
	pong := g.ask(&g.pings, kindPing, nil, nil)
	if len(pong) != 8 {
		return time.Time{}, errors.New("the relay to the host has ended")
	}
	return time.Unix(0, int64(binary.BigEndian.Uint64(pong))), nil
}

// Settle follows the death of the guest's processes. It calls emptyTrap, which must hand over all
// that they left, and returns once the host has made each of those connections and lookups.
func (g *Guest) Settle(emptyTrap func()) {
	g.settling.Store(true)
	defer g.settling.Store(false)
	emptyTrap()
	until := time.Now().Add(lastWords)
	for _, p := range g.all() {
		select {
		case <-p.forwarded:
		case <-time.After(time.Until(until)):
		}
	}
	_, _ = g.Ping() // without the relay, the host ends the VM
}
