package gateway

import (
	"io"
	"sync"
	"sync/atomic"
)

// batch is how much of a bulk transfer is moved at a time.
const batch = 256 << 10

type (
	buffer      [64 << 10]byte
	batchBuffer [batch]byte
)

var (
	buffers      = sync.Pool{New: func() any { return new(buffer) }}
	batchBuffers = sync.Pool{New: func() any { return new(batchBuffer) }}
)

// mostBatches bounds the large buffers in use. A guest that stops reading keeps one for each of its connections, and
// no limit of its own covers the executor's memory.
const mostBatches = 64

var batchesTaken atomic.Int32

// takeBatch returns nil if all are in use, and the caller then does without.
func takeBatch() *batchBuffer {
	if batchesTaken.Add(1) > mostBatches {
		batchesTaken.Add(-1)
		return nil
	}
	return batchBuffers.Get().(*batchBuffer)
}

func (b *batchBuffer) giveBack() {
	batchBuffers.Put(b)
	batchesTaken.Add(-1)
}

// copyBody takes a large buffer only for a body that has shown itself to be large.
func copyBody(dst io.Writer, src io.Reader) error {
	const large = 1 << 20
	small := buffers.Get().(*buffer)
	defer buffers.Put(small)
	buf := small[:]
	if n, err := io.CopyBuffer(dst, io.LimitReader(src, large), buf); err != nil || n < large {
		return err
	}
	if room := takeBatch(); room != nil {
		defer room.giveBack()
		buf = room[:]
	}
	_, err := io.CopyBuffer(dst, struct{ io.Reader }{src}, buf)
	return err
}
