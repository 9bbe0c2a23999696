package sandbox

import (
	"fmt"
	"io"
)

// Capped holds a guest to a limit that it should keep by itself. The write that passes it fails with ErrTooLarge.
func Capped(w io.Writer, limit int64) io.Writer { return &capped{to: w, limit: limit} }

type capped struct {
	to          io.Writer
	size, limit int64
}

func (c *capped) Write(p []byte) (int, error) {
	if c.size += int64(len(p)); c.size > c.limit {
		return 0, fmt.Errorf("%w of %d bytes", ErrTooLarge, c.limit)
	}
	return c.to.Write(p)
}
