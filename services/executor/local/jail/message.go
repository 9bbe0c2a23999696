//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"io"
	"os"
	"runtime"

	"github.com/vmihailenco/msgpack/v5"
	"golang.org/x/sys/unix"
)

// Tell sends a first process its Frame, and later its Terms, before anything else on its channel. The text travels
// in a file, so that a process which reads nothing cannot hold up the sender.
func Tell[T Frame | Terms](channel *os.File, message T, files ...*os.File) error {
	text, err := msgpack.Marshal(message)
	if err != nil {
		return err
	}
	letter, err := FileInMemory(text)
	if err != nil {
		return err
	}
	defer letter.Close()
	defer runtime.KeepAlive(files)
	fds := []int{int(letter.Fd())}
	for _, file := range files {
		fds = append(fds, int(file.Fd()))
	}
	socket, err := channel.SyscallConn()
	if err != nil {
		return err
	}
	var sending error
	err = socket.Control(func(fd uintptr) {
		sending = unix.Sendmsg(int(fd), []byte{0}, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL)
	})
	return errors.Join(err, sending)
}

// hear waits for what Tell sends, and returns the files that came with it.
func hear[T Frame | Terms](message *T) ([]*os.File, error) {
	const mostFiles = 16
	control := make([]byte, unix.CmsgSpace(4*mostFiles))
	_, size, flags, _, err := unix.Recvmsg(channelFD, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, err
	}
	var files []*os.File
	if parts, _ := unix.ParseSocketControlMessage(control[:size]); len(parts) == 1 {
		fds, _ := unix.ParseUnixRights(&parts[0]) // the count tells of any failure
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "sent"))
		}
	}
	if len(files) == 0 || flags&unix.MSG_CTRUNC != 0 {
		return nil, io.ErrUnexpectedEOF
	}
	defer files[0].Close()
	return files[1:], msgpack.NewDecoder(files[0]).Decode(message)
}

// FileInMemory returns a file with no name, to be read from its start.
func FileInMemory(content []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("triplane", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "memory")
	if _, err := file.WriteAt(content, 0); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
