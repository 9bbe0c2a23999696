package datadir

import (
	"context"
	"fmt"
	"net"
	"os"
)

const socketName = "api.sock"

// Listen opens the directory's socket. The caller holds the API lock, so any that is there is stale.
func (d Dir) Listen() (listener net.Listener, err error) {
	os.Remove(d.Path(Run, socketName))
	err = d.atSocket(func(path string) error {
		l, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		if err == nil {
			l.SetUnlinkOnClose(false) // by then the short path means something else
			listener = l
		}
		return err
	})
	return listener, err
}

// Dial connects to the directory's socket.
func (d Dir) Dial(ctx context.Context) (conn net.Conn, err error) {
	err = d.atSocket(func(path string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return err
	})
	return conn, err
}

// atSocket gives use a path that fits in a socket address, however deep the directory lies.
func (d Dir) atSocket(use func(path string) error) error {
	const longest = 100
	if path := d.Path(Run, socketName); len(path) <= longest {
		return use(path)
	}
	dir, err := os.Open(d.Path(Run))
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName))
}
