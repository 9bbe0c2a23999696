package harness

import (
	"strings"
	"sync"
)

// transcript is a stream that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
	// grown is closed, and replaced, by each write.
	grown chan struct{}
}

func newTranscript() *transcript { return &transcript{grown: make(chan struct{})} }

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.grown)
	t.grown = make(chan struct{})
	return t.text.Write(p)
}

// snapshot returns the text so far, and a channel that is closed when there is more.
func (t *transcript) snapshot() (string, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String(), t.grown
}

func (t *transcript) String() string {
	text, _ := t.snapshot()
	return text
}
