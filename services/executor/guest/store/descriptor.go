//go:build linux

package store

import (
	"io"

	"golang.org/x/sys/unix"
)

// descriptor is an open regular file. An [os.File] takes longer to set up than a small file takes to read.
type descriptor int

// openDescriptor follows no link, at any part of the path.
func openDescriptor(dir int, p string, flags int) (descriptor, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_SYMLINKS}
	if flags&unix.O_CREAT != 0 {
		how.Mode = 0o600
	}
	fd, err := unix.Openat2(dir, p, &how)
	return descriptor(fd), err
}

func (d descriptor) close() { unix.Close(int(d)) }

func (d descriptor) ReadAt(p []byte, offset int64) (int, error) {
	for read := 0; read < len(p); {
		switch n, err := unix.Pread(int(d), p[read:], offset+int64(read)); {
		case err != nil:
			return read, err
		case n == 0:
			return read, io.EOF
		default:
			read += n
		}
	}
	return len(p), nil
}

func (d descriptor) Write(p []byte) (int, error) {
	for written := 0; written < len(p); {
		n, err := unix.Write(int(d), p[written:])
		if err != nil {
			return written, err
		}
		written += n
	}
	return len(p), nil
}
