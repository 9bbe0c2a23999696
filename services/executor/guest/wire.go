// Package guest is the agent that runs as a sandbox's first process, and the executor's side of the
// conversation with it. The two share one byte stream and nothing else, so the same code serves any
// driver that can give them a stream.
//
// The stream carries frames. The executor makes one call at a time: a request, any data, and then the
// agent's data and reply. Lease and cancel frames pass in between, and never wait behind output, which
// flows the other way. An open box takes further calls, many at once: see [Remote].
package guest

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/vmihailenco/msgpack/v5"
)

type frameKind byte

const (
	frameRequest frameKind = iota + 1
	frameReply
	frameData // a layer, a file, or a command's standard output
	frameStderr
	frameEnd // the executor has no more data for this call
	frameCancel
	frameLease   // how much longer commands may run
	frameStarted // a started command can be signalled
)

const (
	headerSize = 5 // the kind, then the payload's length
	// chunkSize is the most data in one frame, and the largest frame that the executor accepts.
	chunkSize = 64 << 10
	// requestSize is above the kernel's own limit on a command's arguments and environment.
	requestSize = 16 << 20
)

// wire reads and writes frames. Any number of goroutines may send, and one may receive.
type wire struct {
	in      *bufio.Reader
	limit   uint32
	payload []byte

	sending sync.Mutex
	out     io.Writer
	frame   []byte
}

func newWire(stream io.ReadWriter, limit uint32) *wire {
	return &wire{in: bufio.NewReader(stream), out: stream, limit: limit}
}

// receive returns the next frame, whose payload is valid until the next call.
func (w *wire) receive() (frameKind, []byte, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(w.in, header[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > w.limit {
		return 0, nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, w.limit)
	}
	w.payload = slices.Grow(w.payload[:0], int(size))[:size]
	_, err := io.ReadFull(w.in, w.payload)
	return frameKind(header[0]), w.payload, err
}

func (w *wire) send(kind frameKind, payload []byte) error {
	w.sending.Lock()
	defer w.sending.Unlock()
	w.frame = binary.BigEndian.AppendUint32(append(w.frame[:0], byte(kind)), uint32(len(payload)))
	w.frame = append(w.frame, payload...)
	_, err := w.out.Write(w.frame)
	return err
}

func (w *wire) sendValue(kind frameKind, value any) error {
	payload, err := msgpack.Marshal(value)
	if err != nil {
		return err
	}
	return w.send(kind, payload)
}

// frameWriter sends what is written to it as frames of one kind.
type frameWriter struct {
	wire *wire
	kind frameKind
}

func (f frameWriter) Write(p []byte) (int, error) {
	written := 0
	for chunk := range slices.Chunk(p, chunkSize) {
		if err := f.wire.send(f.kind, chunk); err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}
