//go:build linux && amd64

package microvm

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// An emulated guest measures its only timer for a tenth of a second as it boots. If the host lets it wait just then,
// it finds the timer too slow, warns of that, and sleeps for ever. No option tells Linux the rate.
const timerlessWarning = "APIC frequency too slow"

var errTimerless = errors.New("the host was too busy for the VM to measure its timer")

// timerless reports whether a VM was ended for that. The monitor's error comes as text.
func timerless(err error) bool { return strings.Contains(err.Error(), errTimerless.Error()) }

// console keeps the end of what the VM and QEMU say.
type console struct {
	mu   sync.Mutex
	tail []byte
}

// Write fails with errTimerless once the kernel has said that it is.
func (c *console) Write(p []byte) (int, error) {
	const longest = 16 << 10 // a panic, with its trace
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tail = append(c.tail, p...)
	c.tail = c.tail[max(len(c.tail)-longest, 0):]
	if bytes.Contains(c.tail, []byte(timerlessWarning)) {
		return len(p), errTimerless
	}
	return len(p), nil
}

// explain adds the last words to an error. They are quoted, since a guest may have chosen them.
func (c *console) explain(err error) error {
	const lines, longest = 5, 400
	c.mu.Lock()
	defer c.mu.Unlock()
	var said []string
	for line := range strings.Lines(string(c.tail)) {
		line = strings.TrimSpace(line)
		if _, message, stamped := strings.Cut(line, "] "); stamped && line[0] == '[' {
			line = message
		}
		// The kernel says these at every start and stop.
		if line != "" && !strings.HasPrefix(line, "PCI: ") && !strings.HasPrefix(line, "reboot: ") {
			said = append(said, line)
		}
	}
	// A crash's cause comes before its registers and its trace.
	isCause := func(line string) bool {
		return strings.HasPrefix(line, "Kernel panic") || strings.HasPrefix(line, "RIP: ")
	}
	if at := slices.IndexFunc(said, isCause); at >= 0 {
		said = said[:at+1]
	}
	if len(said) == 0 {
		return err
	}
	words := strings.Join(said[max(len(said)-lines, 0):], "\n")
	return fmt.Errorf("%w; its last words were %q", err, words[max(len(words)-longest, 0):])
}
