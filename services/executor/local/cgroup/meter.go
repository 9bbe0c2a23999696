//go:build linux

package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Measure starts to measure a command. Calling finish adds what the cgroups saw to the agent's own
// account, which misses children that nobody waited for and knows only the largest single process.
func (g *Group) Measure() (finish func(*sandbox.Result)) {
	peak := g.resetPeak()
	before := g.read(peak)
	return func(result *sandbox.Result) {
		after := g.read(peak)
		if peak != nil {
			peak.Close()
		}
		result.OutOfMemory = result.OutOfMemory || after.memoryKills > before.memoryKills
		result.OutOfProcesses = after.refusedForks > before.refusedForks
		result.CPU = max(result.CPU, after.cpu-before.cpu)
		// A peak that could not be reset, and has not risen, is an earlier command's.
		if after.peak > before.peak {
			result.PeakMemory = after.peak
		}
	}
}

// Watch is Measure for a command that runs beside others. It tells only which limits were reached meanwhile, since
// what was used cannot be told apart.
func (g *Group) Watch() (finish func(*sandbox.Result)) {
	kills, refusals := g.memoryKills(), g.refusedForks()
	return func(result *sandbox.Result) {
		result.OutOfMemory = result.OutOfMemory || g.memoryKills() > kills
		result.OutOfProcesses = result.OutOfProcesses || g.refusedForks() > refusals
	}
}

// Cache returns the bytes of files that a v2 group's commands hold and could read again, and how many they
// have had to read again so far.
func (g *Group) Cache() (held, reread int64) {
	stat := func(key string) int64 { return g.counter(memory, "memory.stat", key) }
	return stat("active_file") + stat("inactive_file"), stat("workingset_refault_file") * int64(os.Getpagesize())
}

// resetPeak opens the memory's high-water mark, if there is one. v2 resets it only from Linux 6.12,
// and only for this descriptor.
func (g *Group) resetPeak() *os.File {
	dir, ok := g.commands[memory]
	if !ok {
		return nil
	}
	name := filepath.Join(dir, "memory.max_usage_in_bytes")
	if g.Unified {
		name = filepath.Join(dir, "memory.peak")
	}
	if file, err := os.OpenFile(name, os.O_RDWR, 0); err == nil {
		_, _ = file.WriteString("0")
		return file
	}
	file, _ := os.Open(name)
	return file
}

// reading holds zero for whatever this machine does not count.
type reading struct {
	cpu                             time.Duration
	peak, memoryKills, refusedForks int64
}

func (g *Group) read(peak *os.File) reading {
	r := reading{memoryKills: g.memoryKills(), refusedForks: g.refusedForks()}
	if g.Unified {
		r.cpu = time.Duration(g.counter(cpu, "cpu.stat", "usage_usec")) * time.Microsecond
	} else {
		r.cpu = time.Duration(g.counter(cpuacct, "cpuacct.usage", ""))
	}
	if peak != nil {
		var text [32]byte
		size, _ := peak.ReadAt(text[:], 0)
		r.peak, _ = strconv.ParseInt(strings.TrimSpace(string(text[:size])), 10, 64)
	}
	return r
}

func (g *Group) memoryKills() int64 {
	if g.Unified {
		return g.counter(memory, "memory.events", "oom_kill")
	}
	return g.counter(memory, "memory.oom_control", "oom_kill")
}

func (g *Group) refusedForks() int64 { return g.counter(pids, "pids.events", "max") }

// counter returns the number after key in a control file, or with no key the first.
func (g *Group) counter(controller, name, key string) int64 {
	dir, ok := g.commands[controller]
	if !ok {
		return 0
	}
	fields := words(dir, name)
	at := slices.Index(fields, key) + 1
	if at >= len(fields) {
		return 0
	}
	n, _ := strconv.ParseInt(fields[at], 10, 64)
	return n
}
