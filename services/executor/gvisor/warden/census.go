//go:build linux && (amd64 || arm64)

package warden

import (
	"os"

	"golang.org/x/sys/unix"
)

// mostCounted is well within the 16 bits in which the kernel gives its count.
const mostCounted = 60_000

// census holds a command to its limit on processes and threads. The kernel's own limit would count the warden's
// threads in some releases, and would not say when it was reached.
type census struct {
	limit int
	// forking are the threads that were let fork, and whose children the kernel may not have counted yet.
	forking map[int]bool
}

// admits reports whether a thread may make one more.
func (c census) admits(thread int) bool {
	if c.limit == 0 {
		c.forking[thread] = true
		return true
	}
	var system unix.Sysinfo_t
	if unix.Sysinfo(&system) != nil {
		return false
	}
	room := min(c.limit, mostCounted) - int(system.Procs) - len(c.forking)
	if room <= 0 {
		own, _ := os.ReadDir("/proc/self/task") // only now do the warden's threads make a difference
		room += len(own)
	}
	if room > 0 {
		c.forking[thread] = true
	}
	return room > 0
}

// heardFrom notes that a thread has stopped again or ended, and so is past any fork.
func (c census) heardFrom(thread int) { delete(c.forking, thread) }
