//go:build tools

package chaos

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
)

// relay is the cable to one port. While it is cut nothing is refused and nothing arrives, as in a real partition.
// What was sent meanwhile arrives late, if both ends still hold the connection.
type relay struct {
	to  string
	cut func() bool
	// held counts the bytes that met a cut.
	held *atomic.Int64
}

// open returns the address to dial.
func (r relay) open(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	context.AfterFunc(t.Context(), func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go r.serve(t.Context(), conn)
		}
	}()
	return listener.Addr().String()
}

func (r relay) serve(ctx context.Context, near net.Conn) {
	defer near.Close()
	if !r.await(ctx) {
		return
	}
	far, err := net.Dial("tcp", r.to)
	if err != nil {
		return
	}
	go r.carry(ctx, near, far)
	r.carry(ctx, far, near)
}

func (r relay) carry(ctx context.Context, to, from net.Conn) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if r.cut() {
			r.held.Add(int64(n))
		}
		if !r.await(ctx) || err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// await reports whether the cable is whole. It gives a connection up when TCP would.
func (r relay) await(ctx context.Context) bool {
	for deadline := time.Now().Add(2 * time.Minute); r.cut(); {
		if !bus.Pause(ctx, 100*time.Millisecond) || time.Now().After(deadline) {
			return false
		}
	}
	return true
}
