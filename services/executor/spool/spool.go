// Package spool keeps one stream of a command's output on disk while the command runs, so that any number
// of readers can follow it, each at their own pace.
package spool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/triplane-run/triplane/pkg/contract"
)

// Spool is written by one goroutine and read by many.
type Spool struct {
	dir   string
	limit contract.Size

	mu sync.Mutex
	// file is made by the first write. It has no name, so not even a crash leaves it behind.
	file      *os.File
	size, cut int64
	err       error
	closed    bool
	// changed is closed, and replaced, by each write.
	changed chan struct{}
}

// New returns a spool that keeps the first limit bytes in a file in dir.
func New(dir string, limit contract.Size) *Spool {
	return &Spool{dir: dir, limit: limit, changed: make(chan struct{})}
}

// Write never fails, because a full spool is no reason to break a command's pipe. Close tells.
func (s *Spool) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	keep := min(int64(len(p)), int64(s.limit)-s.size)
	s.cut += int64(len(p)) - keep
	s.append(p[:keep])
	return len(p), nil
}

func (s *Spool) append(p []byte) {
	if len(p) == 0 || s.closed || s.err != nil {
		return
	}
	if s.file == nil {
		if s.file, s.err = os.CreateTemp(s.dir, ""); s.err != nil {
			return
		}
		if s.err = os.Remove(s.file.Name()); s.err != nil {
			return
		}
	}
	var n int
	n, s.err = s.file.Write(p)
	s.size += int64(n)
	s.wake()
}

func (s *Spool) wake() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// Close ends the stream, with a mark if any of it was cut. It returns all that was kept, and the number
// of bytes that were not.
func (s *Spool) Close() (kept io.Reader, cut int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cut > 0 {
		s.append(fmt.Appendf(nil, "\n[triplane: output cut: %d more bytes were over the log_size limit of %s]\n", s.cut, s.limit))
	}
	s.closed = true
	s.wake()
	return io.NewSectionReader(s.file, 0, s.size), s.cut, s.err
}

// Discard frees the disk. Readers are told that there is no more.
func (s *Spool) Discard() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file != nil {
		s.file.Close()
	}
	s.file, s.size, s.closed = nil, 0, true
	s.wake()
}

// Size counts the bytes that can be read just now.
func (s *Spool) Size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size
}

// Changed is closed by the next write, or by the end of the stream.
func (s *Spool) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

// Read returns up to most bytes from offset, waiting for some until ctx ends. It reports over when there
// are none and none will come.
func (s *Spool) Read(ctx context.Context, offset, most int64) (data []byte, over bool) {
	for {
		s.mu.Lock()
		file, ready, closed, changed := s.file, min(s.size-offset, most), s.closed, s.changed
		s.mu.Unlock()
		if ready > 0 && offset >= 0 {
			data = make([]byte, ready)
			n, err := file.ReadAt(data, offset)
			return data[:n], err != nil && !errors.Is(err, io.EOF)
		}
		if closed {
			return nil, true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, false
		}
	}
}
