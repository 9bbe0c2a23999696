// Package porttest gives a test a port on which no server listens yet.
package porttest

import (
	"net/netip"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Reserve returns an address on loopback that the kernel gives to nobody else until the test ends, as it would one
// that was picked and freed. A server that sets SO_REUSEADDR, as Go's do, may listen on it any number of times.
// In between, it refuses connections.
func Reserve(t testing.TB) netip.AddrPort {
	t.Helper()
	syscall.ForkLock.RLock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	syscall.CloseOnExec(socket)
	syscall.ForkLock.RUnlock()
	require.NoError(t, err)
	if runtime.GOOS == "linux" {
		t.Cleanup(func() { syscall.Close(socket) })
	} else { // where a server could not share it
		defer syscall.Close(socket)
	}

	loopback := [4]byte{127, 0, 0, 1}
	require.NoError(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: loopback}))
	require.NoError(t, syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	bound, err := syscall.Getsockname(socket)
	require.NoError(t, err)
	return netip.AddrPortFrom(netip.AddrFrom4(loopback), uint16(bound.(*syscall.SockaddrInet4).Port))
}
