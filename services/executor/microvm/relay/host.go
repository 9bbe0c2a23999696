package relay

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	dnsPort = 53
	// largestPacket is the most that the trap reads of a lookup, and more than any answer.
	largestPacket = 4 << 10
)

// Dial connects as [net.Dial] does, over "tcp" or "udp". It must be quick, for the guest waits.
type Dial func(network string, address netip.AddrPort) (net.Conn, error)

type host struct {
	*link
	dial Dial
	// asking is the socket of the last lookup. A guest waits for one at a time.
	asking    net.Conn
	answering sync.WaitGroup
}

// Serve is the host's end. It trusts nothing that it reads. It returns when the stream ends, when the
// guest breaks the protocol, or with [os.ErrDeadlineExceeded] when it has been silent for too long.
func Serve(stream net.Conn, dial Dial, silence time.Duration) error {
	h := &host{link: newLink(stream), dial: dial}
	defer h.resetAll()
	defer h.stopAsking()
	defer stream.Close()
	for {
		if err := stream.SetDeadline(time.Now().Add(silence)); err != nil {
			return err
		}
		f, err := h.receive()
		if err == nil {
			err = h.handle(f)
		}
		if err != nil {
			return err
		}
	}
}

// handle is done with a connection or a lookup once the trap has it, so a pong vouches for all before it.
func (h *host) handle(f frame) error {
	switch f.kind {
	case kindOpen:
		return h.open(f)
	case kindLookup:
		return h.lookUp(f)
	case kindPing:
		h.send(kindPong, f.id, binary.BigEndian.AppendUint64(nil, uint64(time.Now().UnixNano())))
		return nil
	}
	return h.deliver(f)
}

func (h *host) open(f frame) error {
	address, _, err := decodeAddress(f.payload)
	if err != nil {
		return err
	}
	if h.find(f.id) != nil {
		return fmt.Errorf("%w: connection %d is open already", ErrProtocol, f.id)
	}
	if conn, ok := h.connect("tcp", address).(*net.TCPConn); ok {
		if p := newPipe(h.link, f.id, conn); h.add(p) {
			go p.run()
			return nil
		}
		conn.Close()
	}
	h.send(kindReset, f.id, nil)
	return nil
}

func (h *host) lookUp(f frame) error {
	server, packet, err := decodeAddress(f.payload)
	if err != nil {
		return err
	}
	if server.Port() != dnsPort || len(packet) > largestPacket {
		return fmt.Errorf("%w: a lookup of %d bytes for port %d", ErrProtocol, len(packet), server.Port())
	}
	h.stopAsking()
	conn := h.connect("udp", server)
	if conn == nil {
		h.send(kindAnswer, f.id, nil)
		return nil
	}
	h.asking = conn
	_, _ = conn.Write(packet) // a guest that gets no answer asks again
	h.answering.Go(func() {
		answer := make([]byte, largestPacket)
		if n, err := conn.Read(answer); err == nil {
			h.send(kindAnswer, f.id, answer[:n])
		}
	})
	return nil
}

// stopAsking waits for an answer that is on its way, or a guest that reads nothing could pile them up here.
func (h *host) stopAsking() {
	if h.asking != nil {
		h.asking.Close()
	}
	h.answering.Wait()
}

// connect returns nil on any failure. The jail's own addresses are not the guest's to reach.
func (h *host) connect(network string, address netip.AddrPort) net.Conn {
	if address.Addr().IsLoopback() || address.Addr().IsUnspecified() {
		return nil
	}
	conn, err := h.dial(network, address)
	if err != nil {
		return nil
	}
	return conn
}
