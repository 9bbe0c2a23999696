package kernel

import (
	"bytes"
	"fmt"
	"io"
)

// The types of an entry, as in a file's mode.
const (
	typeDevice = 0o020000
	typeFolder = 0o040000
	typeFile   = 0o100000
)

// archive writes cpio's "newc" form, which Linux unpacks as an initramfs. Everything is root's and has no
// date, so the same content gives the same bytes. After an error it writes no more, and close returns that.
type archive struct {
	w   io.Writer
	err error
}

func (a *archive) folder(name string) { a.header(name, typeFolder|0o755, 0, 0, 0) }

func (a *archive) device(name string, mode, major, minor int) {
	a.header(name, typeDevice|mode, 0, major, minor)
}

func (a *archive) file(name string, mode int, content io.Reader, size int64) {
	a.header(name, typeFile|mode, size, 0, 0)
	a.padded(content, size)
}

func (a *archive) close() error {
	a.header("TRAILER!!!", 0, 0, 0, 0)
	return a.err
}

func (a *archive) header(name string, mode int, size int64, major, minor int) {
	header := []byte("070701")
	// The inode, mode, owner, group, links, time, size, the device it lies on, the one it is, its name's size, a checksum.
	for _, field := range []int64{0, int64(mode), 0, 0, 1, 0, size, 0, 0, int64(major), int64(minor), int64(len(name) + 1), 0} {
		header = fmt.Appendf(header, "%08X", field)
	}
	header = append(header, name+"\x00"...)
	a.padded(bytes.NewReader(header), int64(len(header)))
}

// padded copies size bytes, and fills up to a multiple of four.
func (a *archive) padded(content io.Reader, size int64) {
	if a.err == nil {
		_, a.err = io.CopyN(a.w, content, size)
	}
	if a.err == nil {
		_, a.err = a.w.Write(make([]byte, -size&3))
	}
}
