// Package mux carries many streams over one. Each has a window of its own, so a stream that nobody reads holds
// up no other, and costs a bounded amount of memory. Only one side opens streams, and it need not trust the other.
package mux

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"sync"
)

type kind byte

const (
	kindOpen kind = iota + 1
	kindData
	kindCredit // the reader has made room for so many more bytes
	kindClose
)

const (
	headerSize = 9 // the kind, the stream, then a count of bytes
	// window is the most that may be sent on a stream and not yet read.
	window = 256 << 10
)

// Session is one end of the shared stream.
type Session struct {
	// ctx ends with the session, and its cause says why.
	ctx   context.Context
	end   context.CancelCauseFunc
	serve func(*Stream)

	sending sync.Mutex
	out     io.Writer
	frame   []byte

	mu      sync.Mutex
	streams map[uint32]*Stream
	lastID  uint32
}

// Dial returns the end that opens streams. The session lasts until conn fails, so closing that ends it.
func Dial(conn io.ReadWriter) *Session { return Listen(conn, nil) }

// Listen returns the other end, which calls serve in a new goroutine for each stream.
func Listen(conn io.ReadWriter, serve func(*Stream)) *Session {
	s := &Session{out: conn, serve: serve, streams: map[uint32]*Stream{}}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	go func() { s.end(s.receive(bufio.NewReaderSize(conn, 32<<10))) }()
	return s
}

// Done is closed when the session has ended.
func (s *Session) Done() <-chan struct{} { return s.ctx.Done() }

// Open returns a new stream. If the session has ended, its first use says so.
func (s *Session) Open() *Stream {
	s.mu.Lock()
	s.lastID++
	stream := s.add(s.lastID)
	s.mu.Unlock()
	_ = s.send(kindOpen, stream.id, 0, nil)
	return stream
}

func (s *Session) add(id uint32) *Stream {
	stream := &Stream{session: s, id: id, room: window, arrived: make(chan struct{}, 1), credited: make(chan struct{}, 1)}
	stream.ctx, stream.end = context.WithCancelCause(s.ctx)
	s.streams[id] = stream
	return stream
}

// receive never sends, and never waits for a stream's reader.
func (s *Session) receive(in io.Reader) error {
	var header [headerSize]byte
	var payload []byte
	for {
		if _, err := io.ReadFull(in, header[:]); err != nil {
			return err
		}
		k, id, count := kind(header[0]), binary.BigEndian.Uint32(header[1:]), binary.BigEndian.Uint32(header[5:])
		if count > window {
			return fmt.Errorf("a frame of %d bytes is over the window", count)
		}
		if k == kindData {
			if int(count) > cap(payload) {
				payload = make([]byte, count)
			}
			payload = payload[:count]
			if _, err := io.ReadFull(in, payload); err != nil {
				return err
			}
		}
		if err := s.deliver(k, id, int(count), payload); err != nil {
			return err
		}
	}
}

func (s *Session) deliver(k kind, id uint32, count int, payload []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch stream := s.streams[id]; {
	case k == kindOpen && s.serve != nil && stream == nil:
		go s.serve(s.add(id))
	case k != kindData && k != kindCredit && k != kindClose:
		return fmt.Errorf("unexpected frame of kind %d", k)
	case stream == nil: // it was on its way when the stream was closed
	case k == kindData:
		return stream.take(payload)
	case k == kindCredit:
		stream.credit(count)
	default:
		stream.end(io.EOF)
	}
	return nil
}

func (s *Session) send(k kind, id uint32, count int, payload []byte) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.frame = binary.BigEndian.AppendUint32(append(s.frame[:0], byte(k)), id)
	s.frame = append(binary.BigEndian.AppendUint32(s.frame, uint32(count)), payload...)
	_, err := s.out.Write(s.frame)
	if err != nil {
		s.end(err)
	}
	return err
}
