//go:build linux

package sandboxtest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// useBlockingSocket talks to a slow peer as a C program does, where Go's own sockets never block.
func useBlockingSocket() error {
	const pause, flood = 100 * time.Millisecond, 16 << 20 // more than a connection holds
	listener, err := net.Listen("tcp", "127.0.0.1:80")
	if err != nil {
		return err
	}
	go func() {
		conn, err := listener.Accept()
		for _, word := range []string{"read", "readv"} {
			if time.Sleep(pause); err == nil {
				fmt.Fprint(conn, word)
				time.Sleep(pause)
				_, err = io.ReadFull(conn, make([]byte, flood))
			}
		}
	}()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	if err := unix.Connect(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: 80}); err != nil && !errors.Is(err, unix.EISCONN) {
		return err
	}
	type transfer func(int, []byte) (int, error)
	inParts := func(call func(int, [][]byte) (int, error)) transfer {
		return func(fd int, p []byte) (int, error) { return call(fd, [][]byte{p[:1], p[1:]}) }
	}
	buffer := make([]byte, flood)
	for _, way := range []struct{ read, write transfer }{{unix.Read, unix.Write}, {inParts(unix.Readv), inParts(unix.Writev)}} {
		n, err := way.read(fd, buffer[:16])
		if err != nil {
			return err
		}
		fmt.Println(string(buffer[:n]))
		for left := buffer; len(left) > 0; left = left[n:] {
			if n, err = way.write(fd, left); err != nil {
				return err
			}
		}
	}
	return nil
}
