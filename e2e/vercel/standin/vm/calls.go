//go:build linux

package vm

import (
	"encoding/json"
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// A call to the agent is a new socket, sent over the control socket with the files that it needs. The first
// call is a layout. Each later one is a Command, followed by signals. The agent answers with news.

type layout struct {
	Cwd       string
	System    []string
	Drives    []Drive
	CA, Roots []byte
}

type news struct {
	Failure  string
	ExitCode int
}

func newsOf(err error) news {
	if err != nil {
		return news{Failure: err.Error()}
	}
	return news{}
}

func (n news) err() error {
	if n.Failure != "" {
		return errors.New(n.Failure)
	}
	return nil
}

func (m *Machine) call(request any, files []*os.File) (*net.UnixConn, error) {
	call, agents, err := socketPair(unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	fds := []int{int(agents.Fd())}
	for _, file := range files {
		fds = append(fds, int(file.Fd()))
	}
	_, _, err = m.control.WriteMsgUnix([]byte{0}, unix.UnixRights(fds...), nil)
	agents.Close()
	if err == nil {
		err = json.NewEncoder(call).Encode(request)
	}
	if err != nil {
		return nil, errors.Join(err, call.Close())
	}
	return call, nil
}

// nextCall is the agent's side of call.
func nextCall() (call *os.File, files []*os.File, err error) {
	const mostFiles = 32
	control := make([]byte, unix.CmsgSpace(4*mostFiles))
	var n int
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, n, _, _, err = unix.Recvmsg(controlFD, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	}
	messages, _ := unix.ParseSocketControlMessage(control[:n]) // there are none on failure
	if len(messages) != 1 {
		return nil, nil, errors.Join(err, errors.New("the server has gone"))
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, nil, err
	}
	for _, fd := range fds[1:] {
		files = append(files, os.NewFile(uintptr(fd), "file"))
	}
	err = unix.SetNonblock(fds[0], true)
	return os.NewFile(uintptr(fds[0]), "call"), files, err
}

func socketPair(kind int) (ours *net.UnixConn, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	file, theirs := os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn.(*net.UnixConn), theirs, nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}
