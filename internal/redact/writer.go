package redact

import (
	"io"
	"slices"
)

const (
	// chunk bounds the memory that one large write takes.
	chunk = 256 << 10
	// unheld is how much of a possible secret a Masker lets go rather than stall a stream.
	unheld = 3
)

type writer struct {
	to    io.Writer
	rules func() *ruleSet
	masks bool

	search search
	// held is the stream from position base on. What lies before sent has been dealt with.
	held       []byte
	base, sent int64
	// covered is the end of the last match that was replaced.
	covered int64
	out     []byte
	err     error
}

func (w *writer) Write(p []byte) (int, error) {
	n := 0
	for part := range slices.Chunk(p, chunk) {
		if w.pass(part, false); w.err != nil {
			break
		}
		n += len(part)
	}
	return n, w.err
}

func (w *writer) Close() error {
	if w.search.ruleSet != nil { // A stream that was never written to costs no compiling.
		w.pass(nil, true)
	}
	return w.err
}

func (w *writer) pass(p []byte, final bool) {
	if w.err != nil {
		return
	}
	w.search.ruleSet = w.rules()
	w.held = append(w.held, p...)
	w.search.read(w.held[w.search.pos-w.base:], final)

	upTo, end := w.search.settled(), w.base+int64(len(w.held))
	if w.masks && end-upTo <= unheld {
		upTo = end
	}
	if out := w.release(upTo); len(out) > 0 {
		_, w.err = w.to.Write(out)
	}
	keep := min(w.sent, w.search.pos)
	w.held, w.base = append(w.held[:0], w.held[keep-w.base:]...), keep
}

// release returns the output for the stream up to a position, and for any match that starts before it.
func (w *writer) release(upTo int64) []byte {
	if len(w.search.spans) == 0 {
		return w.take(upTo)
	}
	w.out = w.out[:0]
	done := 0
	for _, match := range w.search.spans {
		if match.start >= upTo {
			break
		}
		w.out = append(w.out, w.take(match.start)...)
		removed := w.take(match.end)
		switch {
		case w.masks:
			for range removed {
				w.out = append(w.out, '*')
			}
		case match.start >= w.covered: // Otherwise it lengthens a match that has its mark.
			w.out = append(w.out, "[redacted:"+w.search.rules[match.rule].name+"]"...)
		}
		w.covered = max(w.covered, match.end)
		done++
	}
	w.search.spans = slices.Delete(w.search.spans, 0, done)
	w.out = append(w.out, w.take(upTo)...)
	return w.out
}

// take returns the bytes before a position that have not been dealt with.
func (w *writer) take(upTo int64) []byte {
	from := w.sent
	w.sent = max(from, upTo)
	return w.held[from-w.base : w.sent-w.base]
}
