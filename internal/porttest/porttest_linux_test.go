package porttest

import (
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPortStaysTakenWhileItsServerComesAndGoes(t *testing.T) {
	address := Reserve(t)
	for range 2 {
		listener, err := net.Listen("tcp", address.String())
		require.NoError(t, err)
		require.NoError(t, listener.Close())
	}
	_, err := net.Dial("tcp", address.String())
	require.ErrorIs(t, err, syscall.ECONNREFUSED)

	other, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	require.NoError(t, err)
	defer syscall.Close(other)
	require.ErrorIs(t, syscall.Bind(other, &syscall.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}), syscall.EADDRINUSE)
}
