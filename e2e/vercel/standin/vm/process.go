//go:build linux

package vm

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ErrStopped means that the machine ended first.
var ErrStopped = errors.New("the VM has stopped")

// Command is a program to run.
type Command struct {
	Argv []string
	Dir  string
	// Env adds to the image's variables.
	Env map[string]string
	// Root replaces the default user.
	Root bool
}

// Process is a running command.
type Process struct {
	// Stdin is the caller's to close.
	Stdin *os.File

	call    *net.UnixConn
	news    *json.Decoder
	outputs []*os.File
	copying sync.WaitGroup
}

// Start starts a command. Its output goes to the writers until Wait returns.
func (m *Machine) Start(c Command, stdout, stderr io.Writer) (*Process, error) {
	owner := firstID + userID
	if c.Root {
		owner = firstID
	}
	var ours, theirs []*os.File
	defer func() { closeAll(theirs) }()
	for stream := range 3 {
		our, their, err := os.Pipe()
		if err != nil {
			closeAll(ours)
			return nil, err
		}
		if stream == 0 {
			our, their = their, our
		}
		_ = their.Chown(owner, owner) // only to open /dev/stdout and the like
		ours, theirs = append(ours, our), append(theirs, their)
	}
	call, err := m.call(c, theirs)
	if err != nil {
		closeAll(ours)
		return nil, errors.Join(ErrStopped, err)
	}
	p := &Process{Stdin: ours[0], outputs: ours[1:], call: call, news: json.NewDecoder(call)}
	if _, err := p.next(); err != nil {
		closeAll(ours)
		call.Close()
		return nil, err
	}
	p.copying.Go(func() { pour(ours[1], stdout) })
	p.copying.Go(func() { pour(ours[2], stderr) })
	return p, nil
}

func (p *Process) next() (int, error) {
	var n news
	if p.news.Decode(&n) != nil {
		return 0, ErrStopped
	}
	return n.ExitCode, n.err()
}

// Signal signals the command's own process, if it still runs, and none of its children.
func (p *Process) Signal(signal syscall.Signal) { _ = json.NewEncoder(p.call).Encode(signal) }

// Wait returns once the command's own process has ended, and all that it wrote has been passed on. What its
// children write later is dropped.
func (p *Process) Wait() (exitCode int, err error) {
	exitCode, err = p.next()
	p.call.Close()
	for _, pipe := range p.outputs {
		_ = pipe.SetReadDeadline(time.Unix(1, 0)) // one that has ended is closed
	}
	p.copying.Wait()
	return exitCode, err
}

// pour copies a pipe until its end or its deadline, and then what it still holds.
func pour(pipe *os.File, to io.Writer) {
	if _, err := io.Copy(to, pipe); !errors.Is(err, os.ErrDeadlineExceeded) {
		pipe.Close()
		return
	}
	var held int
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { held, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	}
	_ = pipe.SetReadDeadline(time.Time{})
	_, _ = io.CopyN(to, pipe, int64(held))
	go func() {
		defer pipe.Close()
		_, _ = io.Copy(io.Discard, pipe) // so that a child in the background gets no SIGPIPE
	}()
}
