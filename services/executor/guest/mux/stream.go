package mux

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
)

// Stream takes one Read and one Write at a time. Close interrupts both.
type Stream struct {
	session *Session
	id      uint32
	ctx     context.Context
	end     context.CancelCauseFunc
	// These wake a Read and a Write.
	arrived, credited chan struct{}

	mu     sync.Mutex
	unread bytes.Buffer
	// owed counts what has been read and not yet credited, and room what may still be written.
	owed, room int
}

// Context ends when either side closes the stream, or the session ends.
func (s *Stream) Context() context.Context { return s.ctx }

// Read returns all that arrived before the stream's end, and then why it ended.
func (s *Stream) Read(p []byte) (int, error) {
	for {
		ended := context.Cause(s.ctx)
		s.mu.Lock()
		n, _ := s.unread.Read(p)
		credit := 0
		if s.owed += n; s.owed >= window/2 {
			credit, s.owed = s.owed, 0
		}
		s.mu.Unlock()
		if credit > 0 {
			_ = s.session.send(kindCredit, s.id, credit, nil) // a failure ends the session
		}
		if n > 0 || len(p) == 0 {
			return n, nil
		}
		if ended != nil {
			return 0, ended
		}
		select {
		case <-s.arrived:
		case <-s.ctx.Done():
		}
	}
}

// Write blocks while the other side has a window's worth unread.
func (s *Stream) Write(p []byte) (written int, err error) {
	for written < len(p) {
		if s.ctx.Err() != nil {
			return written, io.ErrClosedPipe
		}
		s.mu.Lock()
		n := min(len(p)-written, s.room)
		s.room -= n
		s.mu.Unlock()
		if n == 0 {
			select {
			case <-s.credited:
			case <-s.ctx.Done():
			}
			continue
		}
		if err := s.session.send(kindData, s.id, n, p[written:written+n]); err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

// Close ends the stream in both directions. The other side can still read what was written.
func (s *Stream) Close() error {
	open := s.ctx.Err() == nil
	s.end(io.ErrClosedPipe)
	s.session.mu.Lock()
	delete(s.session.streams, s.id)
	s.session.mu.Unlock()
	if open {
		// In the background, so that a peer that has stopped reading cannot keep a caller from giving up.
		go func() { _ = s.session.send(kindClose, s.id, 0, nil) }()
	}
	return nil
}

func (s *Stream) take(payload []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unread.Len()+s.owed+len(payload) > window {
		return errors.New("a stream was sent more than its window")
	}
	s.unread.Write(payload)
	wake(s.arrived)
	return nil
}

func (s *Stream) credit(count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.room = min(s.room+count, window)
	wake(s.credited)
}

func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
