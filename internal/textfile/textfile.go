// Package textfile reads the small text files that people save, with whichever byte-order mark their editor wrote.
package textfile

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the most bytes that Read takes. A bundle of every public authority has a twentieth of it.
const MaxSize = 4 << 20

// Decode drops a byte-order mark, and turns UTF-16 that has one into UTF-8. It changes nothing else.
func Decode(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // damage becomes U+FFFD, and no error
	return text
}

// Read returns the text of a file such as a secret or a certificate.
func Read(path string) ([]byte, error) {
	data, err := Head(path, MaxSize+1)
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s is larger than %dMiB", path, MaxSize>>20)
	}
	return Decode(data), err
}

// Head returns up to the first n bytes of a file, as they are.
func Head(path string, n int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, n))
}
