// Package bootid tells one boot of a Linux machine from the next, after which no process is left, and writes that
// were not synced may be lost.
package bootid

import (
	"os"
	"strings"
	"sync/atomic"
)

var known atomic.Pointer[string]

// Read asks the kernel once. It does not remember a failure, such as a passing want of descriptors.
func Read() (string, error) {
	if id := known.Load(); id != nil {
		return *id, nil
	}
	text, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", err
	}
	id := strings.TrimSpace(string(text))
	known.Store(&id)
	return id, nil
}
