package blob

import (
	"io"
	"time"
)

// Backend keeps files under keys, which are paths with slashes. Its errors are fs.ErrNotExist only when it
// was reached and has no such file.
type Backend interface {
	Open(key string) (io.ReadCloser, error)
	Stat(key string) (Entry, error)
	// List returns the files and folders in a folder whose names start with a prefix.
	List(dir, prefix string) ([]Entry, error)
	// Create fails with fs.ErrExist if the key is taken.
	Create(key string, content *Draft) error
	Replace(key string, content *Draft) error
	// Share gives a file a second key.
	Share(from, to string) error
	// Remove deletes a file, or a folder and all that it holds.
	Remove(key string) error
}

// Entry is a file or a folder.
type Entry struct {
	Name   string
	Folder bool
	Size   int64
	// Modified is when a file was last written or wanted.
	Modified time.Time
}

// Locker is a Backend that may be able to keep the files of a folder from being deleted, by anybody.
// Where it cannot, these do nothing.
type Locker interface {
	// Retain never shortens a lock.
	Retain(dir string, until time.Time) error
	Hold(dir string, on bool) error
	// Locked reports whether any of the files is retained or held.
	Locked(dir string) (bool, error)
}

// Uploader is a Backend that takes large files in parts, which a writer who is killed leaves behind.
type Uploader interface {
	AbortUploads(begunBefore time.Time) error
}

// Unreachable returns a Backend that answers every call with err, which must not be Lost.
func Unreachable(err error) Backend { return &unreachable{err} }

type unreachable struct{ err error }

func (u *unreachable) Open(string) (io.ReadCloser, error)   { return nil, u.err }
func (u *unreachable) Stat(string) (Entry, error)           { return Entry{}, u.err }
func (u *unreachable) List(string, string) ([]Entry, error) { return nil, u.err }
func (u *unreachable) Create(string, *Draft) error          { return u.err }
func (u *unreachable) Replace(string, *Draft) error         { return u.err }
func (u *unreachable) Share(string, string) error           { return u.err }
func (u *unreachable) Remove(string) error                  { return u.err }
