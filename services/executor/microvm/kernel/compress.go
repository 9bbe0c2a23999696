package kernel

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
	"github.com/pierrec/lz4/v4"
)

// maxFile bounds what is held in memory. A kernel has about 60 MiB once it is unpacked.
const maxFile = 256 << 20

// decompress knows by their first bytes the forms in which distributions keep packages, kernels and modules.
// Anything else passes unchanged.
func decompress(compressed io.Reader) (io.Reader, error) {
	r := bufio.NewReader(compressed)
	start, _ := r.Peek(6) // an error comes again with the next read
	switch starts := func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) }; {
	case starts("\x1f\x8b"):
		return gzip.NewReader(r)
	case starts("\xfd7zXZ\x00"):
		return xz.NewReader(r, 128<<20)
	case starts("\x28\xb5\x2f\xfd"):
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1)) // so it starts no goroutine, and needs no closing
	case starts("\x02\x21\x4c\x18"):
		return lz4.NewReader(r), nil
	default:
		return r, nil
	}
}

// readAll returns what r holds, decompressed.
func readAll(r io.Reader) ([]byte, error) {
	r, err := decompress(r)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(r, maxFile+1))
	if len(content) > maxFile {
		return nil, fmt.Errorf("it is larger than %d MiB", maxFile>>20)
	}
	return content, err
}
