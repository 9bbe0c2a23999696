//go:build linux

// Package fdpass passes open files over a Unix socket.
package fdpass

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Send passes descriptors in a message of one byte. They stay open here too.
func Send(socket int, fds ...int) error {
	return unix.Sendmsg(socket, []byte{0}, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL)
}

// Receive takes the files of one Send, to be closed on exec. It keeps none unless they all arrived, and there
// are between least and most. The flags are those of recvmsg.
func Receive(socket, least, most, flags int) ([]*os.File, error) {
	const sizeofFD = 4
	control := make([]byte, unix.CmsgSpace(sizeofFD*most))
	n, size, outcome, _, err := unix.Recvmsg(socket, make([]byte, 1), control, flags|unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, err
	}
	if n == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(control[:size]); len(messages) == 1 {
		fds, _ = unix.ParseUnixRights(&messages[0]) // the count tells of any failure
	}
	switch {
	case outcome&unix.MSG_CTRUNC != 0:
		err = errors.New("not all the files arrived: too many were sent, or this process is out of descriptors")
	case len(fds) < least || len(fds) > most:
		err = fmt.Errorf("the wrong number of files arrived: %d", len(fds))
	}
	var files []*os.File
	for _, fd := range fds {
		if err != nil {
			unix.Close(fd)
		} else {
			files = append(files, os.NewFile(uintptr(fd), "passed"))
		}
	}
	return files, err
}
