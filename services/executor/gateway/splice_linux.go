package gateway

import (
	"errors"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// splice moves the rest of src to dst inside the kernel. Unlike io.Copy, it asks allowed before each
// write, and that must not close either connection. It returns false if it could not start, and
// otherwise only src's errors.
func splice(dst, src *net.TCPConn, allowed func() bool) (bool, error) {
	const pipeSize = 1 << 20
	from, fromErr := src.SyscallConn()
	to, toErr := dst.SyscallConn()
	var pipe [2]int
	if fromErr != nil || toErr != nil || unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return false, nil
	}
	defer unix.Close(pipe[0])
	defer unix.Close(pipe[1])
	_, _ = unix.FcntlInt(uintptr(pipe[0]), unix.F_SETPIPE_SZ, pipeSize) // A smaller pipe is only slower.

	incoming := surge{conn: src}
	for {
		held, err := move(from.Read, func(fd int) (int64, error) { return spliceOnce(fd, pipe[1], pipeSize) })
		if held == 0 {
			return true, err
		}
		incoming.found(int(held))
		for held > 0 {
			sent, _ := move(to.Write, func(fd int) (int64, error) {
				if !allowed() {
					return 0, net.ErrClosed
				}
				return spliceOnce(pipe[0], fd, int(held))
			})
			if sent == 0 {
				return true, nil
			}
			held -= sent
		}
	}
}

// move runs try each time that a socket is ready, until it does not say to wait. On an error, n is zero.
func move(whenReady func(func(uintptr) bool) error, try func(fd int) (int64, error)) (n int64, err error) {
	waitErr := whenReady(func(fd uintptr) bool {
		n, err = try(int(fd))
		return !errors.Is(err, syscall.EAGAIN)
	})
	if err = errors.Join(waitErr, err); err != nil {
		return 0, err
	}
	return n, nil
}

func spliceOnce(from, to, most int) (int64, error) {
	for {
		n, err := unix.Splice(from, nil, to, nil, most, unix.SPLICE_F_MOVE|unix.SPLICE_F_NONBLOCK)
		if !errors.Is(err, syscall.EINTR) {
			return int64(n), err //nolint:unconvert // It is an int on 32-bit machines.
		}
	}
}
