// Package relay carries a VM's connections and lookups over one byte stream, so that the VM needs no
// network device.
//
// The [Guest] end takes what the trap in the VM catches. The host end, [Serve], makes the same
// connection or lookup again in the jail, where the trap that every box has catches it for the gateway.
// So whoever speaks this protocol can do what a command in a native box can, and no more.
//
// The protocol is its own, and not a library's multiplexer, because it must pass on a reset, keep
// connections and lookups in order with a ping, and bound all that a hostile peer can make it hold.
package relay

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"sync"
)

type kind byte

const (
	// Either end sends these, about the connection that the frame's id names.
	kindData   kind = iota + 1
	kindCredit      // how many more bytes of data may be sent
	kindFinish      // no more data follows
	kindReset

	// The guest sends these.
	kindOpen   // an address
	kindLookup // an address, then a packet
	kindPing

	// The host sends these, with the id of what they answer.
	kindAnswer // a packet
	kindPong   // the host's time
)

const (
	headerSize = 7 // the kind, the id, and the payload's length
	// largestPayload makes a frame the most that a virtio serial port takes in one write.
	largestPayload = 32<<10 - headerSize
	addressSize    = 18
	// window is how much of a connection's data may be on its way in each direction.
	window = 64 << 10
	// mostOpen bounds the connections, as the trap does.
	mostOpen = 2048
)

// ErrProtocol marks a peer that broke the protocol, which no honest one does.
var ErrProtocol = errors.New("the relay's protocol was broken")

type frame struct {
	kind    kind
	id      uint32
	payload []byte
}

// link is what both ends do. Any number of goroutines may send, and one may receive.
type link struct {
	in      *bufio.Reader
	payload []byte

	sending sync.Mutex
	out     io.Writer
	encoded []byte

	mu    sync.Mutex
	pipes map[uint32]*pipe
}

func newLink(stream io.ReadWriter) *link {
	return &link{in: bufio.NewReader(stream), payload: make([]byte, largestPayload), out: stream, pipes: map[uint32]*pipe{}}
}

// receive returns the next frame, whose payload is valid until the next call.
func (l *link) receive() (frame, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(l.in, header[:]); err != nil {
		return frame{}, err
	}
	size := binary.BigEndian.Uint16(header[5:])
	if size > largestPayload {
		return frame{}, fmt.Errorf("%w: a frame of %d bytes", ErrProtocol, size)
	}
	f := frame{kind: kind(header[0]), id: binary.BigEndian.Uint32(header[1:]), payload: l.payload[:size]}
	_, err := io.ReadFull(l.in, f.payload)
	return f, err
}

// send reports no failure: a broken stream fails receive as well, and that ends the link.
func (l *link) send(k kind, id uint32, payload []byte) {
	l.sending.Lock()
	defer l.sending.Unlock()
	l.encoded = frame{k, id, payload}.appendTo(l.encoded[:0])
	_, _ = l.out.Write(l.encoded)
}

func (f frame) appendTo(b []byte) []byte {
	b = binary.BigEndian.AppendUint32(append(b, byte(f.kind)), f.id)
	return append(binary.BigEndian.AppendUint16(b, uint16(len(f.payload))), f.payload...)
}

// deliver hands a frame to its connection, and never waits.
func (l *link) deliver(f frame) error {
	if f.kind < kindData || f.kind > kindReset {
		return fmt.Errorf("%w: a frame of kind %d", ErrProtocol, f.kind)
	}
	if p := l.find(f.id); p != nil {
		return p.take(f)
	}
	return nil // it crossed the connection's end
}

func (l *link) find(id uint32) *pipe {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.pipes[id]
}

func (l *link) all() []*pipe {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.pipes))
}

// add enters a pipe, unless there are too many.
func (l *link) add(p *pipe) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pipes) >= mostOpen {
		return false
	}
	l.pipes[p.id] = p
	return true
}

func (l *link) remove(p *pipe) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.pipes, p.id)
}

func (l *link) resetAll() {
	for _, p := range l.all() {
		_ = p.take(frame{kind: kindReset}) // a reset is always in order
	}
}

func encodeAddress(address netip.AddrPort) []byte {
	addr := address.Addr().As16()
	return binary.BigEndian.AppendUint16(addr[:], address.Port())
}

func decodeAddress(payload []byte) (address netip.AddrPort, rest []byte, err error) {
	if len(payload) < addressSize {
		return address, nil, fmt.Errorf("%w: an address of %d bytes", ErrProtocol, len(payload))
	}
	addr := netip.AddrFrom16([16]byte(payload)).Unmap()
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(payload[16:])), payload[addressSize:], nil
}
