package unpack

import (
	"context"
	"errors"
	"io"

	"github.com/triplane-run/triplane/pkg/contract"
)

const (
	// block is the least that an entry costs.
	block = 4096
	// maxNames bounds the paths of all entries together, since they are kept in memory.
	maxNames = 256 * contract.MiB
)

// budget counts what an image has asked for so far.
type budget struct {
	Options
	size, streamed int64
	entries        int
	names          contract.Size
}

func onDisk(size int64) int64 { return max(1, (size+block-1)/block) * block }

// spend accounts for an entry before it is made. A sparse file has its apparent size.
func (b *budget) spend(name string, size int64) error {
	b.entries++
	b.names += contract.Size(len(name))
	switch {
	case b.entries > b.MaxEntries:
		return tooLarge("it has more than %d entries", b.MaxEntries)
	case b.names > maxNames:
		return tooLarge("its paths come to more than %s", maxNames)
	case size > b.MaxSize || onDisk(size) > b.MaxSize-b.size: // the first, lest the rounding overflow
		return b.overSize()
	}
	b.size += onDisk(size)
	if b.Grow != nil {
		b.Grow(onDisk(size))
	}
	return nil
}

func (b *budget) overSize() error {
	return tooLarge("it unpacks to more than %s", contract.Size(b.MaxSize))
}

// stream is a layer's bytes. It bounds those that are no entry's, such as endless headers or padding.
type stream struct {
	ctx    context.Context
	from   io.Reader
	budget *budget
	// err is why it broke off, if it did. That is no fault of the tar file's.
	err error
}

func (s *stream) Read(p []byte) (int, error) {
	switch {
	case s.err != nil:
	case s.ctx.Err() != nil:
		s.err = context.Cause(s.ctx)
	case s.budget.streamed/2 > s.budget.MaxSize:
		s.err = s.budget.overSize()
	default:
		n, err := s.from.Read(p)
		if s.budget.streamed += int64(n); !errors.Is(err, io.EOF) {
			s.err = err
		}
		return n, err
	}
	return 0, s.err
}
