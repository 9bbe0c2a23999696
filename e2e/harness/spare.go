package harness

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// spare is the jail that `up` keeps ready for its next job.
type spare struct {
	journal string
	listing
}

// Spare returns the process of the jail that `up` keeps ready, or 0.
func (w *World) Spare() int {
	ready, _ := w.spare()
	return ready.Agent.PID
}

// spare returns the world's spare, if a live `up` has exactly one and it shows no sign of a job. It is not steady while
// one is being made or removed.
func (w *World) spare() (ready spare, steady bool) {
	found, running := w.stored(path.Dir(journals)+"/spare-*"), w.Running()
	up := slices.IndexFunc(running, func(r Running) bool { return r.isCommand() && slices.Contains(r.Args, "up") })
	if len(found) == 0 || up < 0 {
		return spare{}, true
	}
	ready = spare{journal: found[0], listing: w.listed(found[0])}
	pid := ready.Agent.PID
	if len(found) > 1 || !slices.ContainsFunc(running, func(r Running) bool { return r.PID == pid && r.Parent == running[up].PID }) {
		return spare{}, false
	}
	// Every job has an outbox.
	if mounts, _ := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", pid)); strings.Contains(string(mounts), " /triplane/out ") {
		return spare{}, true
	}
	return ready, true
}

// spareNames are how the names of the world's spares begin. Their cgroups keep those names under a job.
func (w *World) spareNames() (names []string) {
	for _, folder := range w.stored(path.Dir(journals)) {
		names = append(names, fmt.Sprintf("spare-%.4x-", sha256.Sum256([]byte(filepath.Join(w.Data, folder)))))
	}
	return names
}
