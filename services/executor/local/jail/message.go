//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"os"
	"runtime"

	"github.com/vmihailenco/msgpack/v5"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/fdpass"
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
	err = socket.Control(func(fd uintptr) { sending = fdpass.Send(int(fd), fds...) })
	return errors.Join(err, sending)
}

// hear waits for what Tell sends, and returns the files that came with it.
func hear[T Frame | Terms](message *T) ([]*os.File, error) {
	const mostFiles = 16
	files, err := fdpass.Receive(channelFD, 1, mostFiles, 0)
	if err != nil {
		return nil, err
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
