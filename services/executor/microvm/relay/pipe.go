package relay

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// lastDelivery is how long the data that came before a reset has to be taken.
const lastDelivery = 5 * time.Second

// pipe joins a TCP connection at this end to its twin at the other.
type pipe struct {
	link *link
	id   uint32
	conn *net.TCPConn
	// forwarded is closed once nothing more will be sent to the twin.
	forwarded chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	// credit is how much may be sent, and room how much may arrive.
	credit, room int
	arrived      []byte
	// finished is set once the twin has sent all its data, and broken once either is reset.
	finished, broken bool
}

func newPipe(l *link, id uint32, conn *net.TCPConn) *pipe {
	p := &pipe{link: l, id: id, conn: conn, forwarded: make(chan struct{}), credit: window, room: window}
	p.changed.L = &p.mu
	return p
}

// take notes a frame from the twin.
func (p *pipe) take(f frame) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.changed.Broadcast()
	switch f.kind {
	case kindData:
		if p.finished || len(f.payload) > p.room {
			return fmt.Errorf("%w: more data than there was credit for", ErrProtocol)
		}
		p.room -= len(f.payload)
		p.arrived = append(p.arrived, f.payload...)
	case kindCredit:
		if len(f.payload) != 4 || binary.BigEndian.Uint32(f.payload) > uint32(window-p.credit) {
			return fmt.Errorf("%w: credit for data that was not sent", ErrProtocol)
		}
		p.credit += int(binary.BigEndian.Uint32(f.payload))
	case kindFinish:
		p.finished = true
	case kindReset:
		p.broken = true
		_ = p.conn.SetReadDeadline(time.Unix(1, 0)) // these fail only once it is closed
		_ = p.conn.SetWriteDeadline(time.Now().Add(lastDelivery))
	}
	return nil
}

// run copies both ways until both have ended, and closes the connection.
func (p *pipe) run() {
	defer p.link.remove(p)
	go func() {
		defer close(p.forwarded)
		if errors.Is(p.forward(), io.EOF) {
			p.link.send(kindFinish, p.id, nil)
		} else {
			p.reset()
		}
	}()
	p.write()
	<-p.forwarded
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.broken {
		_ = p.conn.SetLinger(0)
	}
	p.conn.Close()
}

func (p *pipe) reset() {
	_ = p.take(frame{kind: kindReset}) // a reset is always in order
	p.link.send(kindReset, p.id, nil)
}

// forward sends what the connection yields, as far as there is credit, and returns what ended it.
func (p *pipe) forward() error {
	// Most connections are idle or slow, so the buffer grows only for those that fill it.
	buffer := make([]byte, 1<<10)
	for {
		p.mu.Lock()
		for p.credit == 0 && !p.broken {
			p.changed.Wait()
		}
		most, broken := min(p.credit, len(buffer)), p.broken
		p.mu.Unlock()
		if broken {
			return net.ErrClosed
		}
		n, err := p.conn.Read(buffer[:most])
		if err != nil {
			return err
		}
		p.mu.Lock()
		p.credit -= n
		p.mu.Unlock()
		p.link.send(kindData, p.id, buffer[:n])
		if n == len(buffer) && n < largestPayload {
			buffer = make([]byte, largestPayload)
		}
	}
}

// write passes on what arrives, until the twin has finished or either is reset.
func (p *pipe) write() {
	var refused sync.Once
	for written := 0; ; {
		data, finished := p.next()
		if len(data) == 0 {
			if finished {
				_ = p.conn.CloseWrite() // its peer may have gone
			}
			return
		}
		if _, err := p.conn.Write(data); err != nil {
			// What the peer said before it went must still get through, and the twin may read only
			// once it has written all. So the rest is dropped, and the reset comes last.
			refused.Do(func() {
				go func() {
					<-p.forwarded
					p.reset()
				}()
			})
		}
		if written += len(data); written >= window/2 {
			p.mu.Lock()
			p.room += written
			p.mu.Unlock()
			p.link.send(kindCredit, p.id, binary.BigEndian.AppendUint32(nil, uint32(written)))
			written = 0
		}
	}
}

// next waits for data, and returns none at the end.
func (p *pipe) next() (data []byte, finished bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.arrived) == 0 && !p.finished && !p.broken {
		p.changed.Wait()
	}
	data, p.arrived = p.arrived, nil
	return data, p.finished
}
