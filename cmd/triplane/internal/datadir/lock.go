package datadir

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Lock is the name of a lock. The kernel frees one when its holder dies.
type Lock string

// The locks.
const (
	// Store is held by the process that runs NATS, and API by the one that listens on the socket.
	Store Lock = "store"
	API   Lock = "api"
	// Resident is held by `up` and `serve nats`. While it is, no command starts a background server.
	Resident Lock = "resident"
	// Starting is held by the one command that is starting a background server.
	Starting Lock = "starting"
	// Clients is shared by the commands. A background server must hold it alone before it exits, so it
	// never leaves a client behind.
	Clients Lock = "clients"
)

// Mode is how a lock is taken.
type Mode int

// The modes. Those that do not wait fail with ErrHeld.
const (
	Exclusive    Mode = unix.LOCK_EX
	Shared       Mode = unix.LOCK_SH
	TryExclusive Mode = unix.LOCK_EX | unix.LOCK_NB
	TryShared    Mode = unix.LOCK_SH | unix.LOCK_NB
)

// ErrHeld means that another process has the lock.
var ErrHeld = errors.New("another process holds the lock")

// Lock takes a lock, and returns what frees it.
func (d Dir) Lock(name Lock, mode Mode) (unlock func(), err error) {
	file, err := os.OpenFile(filepath.Join(d.Path(Run), string(name)+".lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), int(mode))
	}
	if err != nil {
		file.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			err = ErrHeld
		}
		return nil, err
	}
	return func() { file.Close() }, nil
}

// Held reports whether some process holds a lock exclusively.
func (d Dir) Held(name Lock) bool {
	unlock, err := d.Lock(name, TryShared)
	if err == nil {
		unlock()
	}
	return errors.Is(err, ErrHeld)
}
