//go:build linux && (amd64 || arm64)

package local

import "strings"

// lastWords keeps the end of what a box's first process says. A runtime may pass a guest's console on to it.
type lastWords struct{ tail []byte }

func (w *lastWords) Write(p []byte) (int, error) {
	const longest = 2000
	w.tail = append(w.tail, p...)
	w.tail = w.tail[max(len(w.tail)-longest, 0):]
	return len(p), nil
}

func (w *lastWords) String() string {
	return strings.TrimSpace(strings.ToValidUTF8(string(w.tail), ""))
}
