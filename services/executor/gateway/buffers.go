package gateway

import (
	"io"
	"sync"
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

// copyBody takes a large buffer only for a body that has shown itself to be large.
func copyBody(dst io.Writer, src io.Reader) error {
	const large = 1 << 20
	first := buffers.Get().(*buffer)
	n, err := io.CopyBuffer(dst, io.LimitReader(src, large), first[:])
	buffers.Put(first)
	if err != nil || n < large {
		return err
	}
	rest := batchBuffers.Get().(*batchBuffer)
	defer batchBuffers.Put(rest)
	_, err = io.CopyBuffer(dst, struct{ io.Reader }{src}, rest[:])
	return err
}
