package mcptools

import (
	"encoding/base64"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// These keep a result within what a model can use.
const (
	headSize = 8 << 10
	tailSize = 16 << 10
	pageSize = 64 << 10
)

// excerpt keeps the start and the end of a stream, which is where a command says what matters.
type excerpt struct {
	// next is the offset after the last byte, and hint says how to read from an offset.
	next       int64
	hint       string
	head, tail []byte
	dropped    int64
}

func (e *excerpt) Write(p []byte) (int, error) {
	e.next += int64(len(p))
	n := min(len(p), headSize-len(e.head))
	e.head, e.tail = append(e.head, p[:n]...), append(e.tail, p[n:]...)
	if over := len(e.tail) - tailSize; over > 0 {
		e.tail, e.dropped = e.tail[over:], e.dropped+int64(over)
	}
	return len(p), nil
}

func (e *excerpt) String() string {
	gap := ""
	if e.dropped > 0 {
		gap = fmt.Sprintf("\n[%d bytes left out: use %s %d]\n", e.dropped, e.hint, e.next-int64(len(e.tail))-e.dropped)
	}
	return strings.ToValidUTF8(string(e.head)+gap+string(e.tail), "\ufffd")
}

// page is a part of a file, exactly as it is.
type page struct {
	Content    string `json:"content"`
	Encoding   string `json:"encoding,omitempty" jsonschema:"base64 if the content is not UTF-8"`
	Size       int64  `json:"size" jsonschema:"Of the whole file"`
	NextOffset int64  `json:"next_offset,omitempty" jsonschema:"Set if there is more: the offset at which to go on"`
}

// readPage returns the page at an offset of what fill writes.
func readPage(offset int64, fill func(io.Writer) error) (page, error) {
	if offset < 0 {
		return page{}, invalid("offset cannot be negative")
	}
	w := &window{from: offset}
	if err := fill(w); err != nil {
		return page{}, err
	}
	p := page{Size: w.seen}
	if offset+int64(len(w.kept)) < w.seen {
		// A page of text ends between two characters.
		for cut := range utf8.UTFMax {
			if whole := w.kept[:len(w.kept)-cut]; utf8.Valid(whole) {
				w.kept = whole
				break
			}
		}
		p.NextOffset = offset + int64(len(w.kept))
	}
	if p.Content = string(w.kept); !utf8.Valid(w.kept) {
		p.Content, p.Encoding = base64.StdEncoding.EncodeToString(w.kept), "base64"
	}
	return p, nil
}

type window struct {
	from, seen int64
	kept       []byte
}

func (w *window) Write(p []byte) (int, error) {
	rest := p[min(max(w.from-w.seen, 0), int64(len(p))):]
	w.kept = append(w.kept, rest[:min(len(rest), pageSize-len(w.kept))]...)
	w.seen += int64(len(p))
	return len(p), nil
}
