package gateway

import (
	"net"

	"golang.org/x/sys/unix"
)

// unpace is for a connection that never leaves the machine. Where the default is BBR, the kernel would space its
// packets out with a timer. Reno is in every kernel, and open to every user.
func unpace(conn net.Conn) {
	control(conn, func(fd int) { _ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") })
}

// waiting returns how many bytes can surely be read without a wait.
func waiting(conn net.Conn) (bytes int) {
	control(conn, func(fd int) { bytes, _ = unix.IoctlGetInt(fd, unix.SIOCINQ) })
	return bytes
}

// wakeAt sets how many bytes wake a reader. Linux wakes it at once if there are that many, and at the stream's end.
func wakeAt(conn net.Conn, bytes int) {
	control(conn, func(fd int) { _ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, bytes) })
}

// control does nothing unless conn is bare TCP, and open. Nothing but speed depends on it.
func control(conn net.Conn, use func(fd int)) {
	if tcp := bareTCP(conn); tcp != nil {
		if raw, err := tcp.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { use(int(fd)) })
		}
	}
}
