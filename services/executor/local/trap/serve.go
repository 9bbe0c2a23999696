//go:build linux && (amd64 || arm64)

package trap

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/fdpass"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

const (
	// mostOpen bounds the descriptors and goroutines that one guest costs. It is above the gateway's own
	// bound, so that the gateway is the one to refuse, and records that it did.
	mostOpen = 2048
	// mostQueued is more than a socket holds. A VM whose kernel has been taken over can keep one full for ever.
	mostQueued = 1 << 16
	// lastWords is how long a connection is the gateway's before Settle stops waiting for its end.
	lastWords = 500 * time.Millisecond
	// breather is the pause after a failure to take from a socket, such as a want of descriptors.
	breather = 10 * time.Millisecond
)

// Trap hands what a guest sends to its gateway.
type Trap struct {
	gateway              sandbox.Gateway
	connections, lookups *queue
	netfilter            *os.File
	watching             sync.WaitGroup
	packet, control      []byte

	mu   sync.Mutex
	open map[net.Conn]*visit
}

// visit is the gateway's time with a connection.
type visit struct {
	// began is set by the goroutine that serves it, which a busy machine may be late to run. waiting ends then.
	began   time.Time
	waiting sync.WaitGroup
	ended   chan struct{}
}

// Serve takes the sockets that [Set] has sent on handover, and serves them until Close.
func Serve(handover int, gateway sandbox.Gateway) (*Trap, error) {
	const sockets = 3
	files, err := fdpass.Receive(handover, sockets, sockets, unix.MSG_DONTWAIT)
	if err != nil {
		return nil, fmt.Errorf("take the gateway's sockets from the sandbox: %w", err)
	}
	const largestQuery = 4 << 10
	t := &Trap{
		gateway: gateway, netfilter: files[2], open: map[net.Conn]*visit{},
		packet: make([]byte, largestQuery), control: make([]byte, unix.CmsgSpace(unix.SizeofInet6Pktinfo)),
	}
	t.connections = &queue{socket: files[0], takeOne: t.accept}
	t.lookups = &queue{socket: files[1], takeOne: t.answer}
	t.watching.Go(t.connections.watch)
	t.watching.Go(t.lookups.watch)
	return t, nil
}

// Settle follows the death of the guest's processes. When it returns, the gateway has answered every
// lookup and has every connection. It has also finished with each, or had time to read and record it.
func (t *Trap) Settle() { t.SettleWithin(lastWords) }

// SettleWithin is Settle where the gateway needs longer with each connection.
func (t *Trap) SettleWithin(patience time.Duration) {
	t.lookups.empty()
	t.connections.empty()
	for _, v := range t.visits() {
		v.waiting.Wait()
		select {
		case <-v.ended:
		case <-time.After(time.Until(v.began.Add(patience))):
		}
	}
}

// Close closes the sockets and every connection, which lets the guest's network namespace end.
func (t *Trap) Close() {
	t.connections.socket.Close()
	t.lookups.socket.Close()
	t.watching.Wait()
	for conn := range t.visits() {
		conn.Close()
	}
	go t.netfilter.Close() // see redirect
}

func (t *Trap) visits() map[net.Conn]*visit {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.open)
}

// queue is a socket on which the kernel keeps connections or datagrams.
type queue struct {
	socket *os.File
	// takeOne fails with EAGAIN when there is nothing to take.
	takeOne func(socket int) error
	// taking is held from the kernel to the gateway, so that nothing is in between once empty returns.
	taking sync.Mutex
}

// watch returns when the socket is closed.
func (q *queue) watch() {
	raw, err := q.socket.SyscallConn()
	for err == nil {
		var outcome error
		// One at a time, so that a flood cannot keep the socket from being closed.
		err = raw.Read(func(fd uintptr) bool {
			outcome = q.take(fd)
			return !errors.Is(outcome, unix.EAGAIN)
		})
		if err == nil && outcome != nil {
			time.Sleep(breather)
		}
	}
}

func (q *queue) empty() {
	if raw, err := q.socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // a closed socket is empty
			for taken := 0; err == nil && taken < mostQueued; taken++ {
				err = q.take(fd)
			}
		})
	}
}

func (q *queue) take(fd uintptr) error {
	q.taking.Lock()
	defer q.taking.Unlock()
	return q.takeOne(int(fd))
}
