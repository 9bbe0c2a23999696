//go:build linux

package cgroup

import "os"

// Cache returns the bytes of files that a v2 group's commands hold and could read again, and how many they
// have had to read again so far.
func (g *Group) Cache() (held, reread int64) {
	stat := func(key string) int64 { return g.counter(memory, "memory.stat", key) }
	return stat("active_file") + stat("inactive_file"), stat("workingset_refault_file") * int64(os.Getpagesize())
}
