//go:build linux

// Package cgroup caps and measures a box's commands, under cgroup v1 or v2. The guest agent stays
// outside the caps, so that no command can starve it or have it killed.
package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/layer"
)

// The controllers in use. Under v2, cpu does the work of cpuacct too.
const (
	cpu     = "cpu"
	cpuacct = "cpuacct"
	memory  = "memory"
	pids    = "pids"
)

// resources names the limit that each controller enforces, as a contract does.
var resources = map[string]string{cpu: "cpu", memory: "memory", pids: "processes"}

// Tree is where this process may make cgroups.
type Tree struct {
	unified bool
	// parents maps each usable controller to the folder that boxes go in.
	parents map[string]string
	// Gaps maps each resource that cannot be capped to the reason and the remedy.
	Gaps map[string]string
}

// Find looks for a place for boxes. Under v2 it may move this process into a child of its cgroup.
func Find() *Tree {
	t := &Tree{parents: map[string]string{}, Gaps: map[string]string{}}
	// Where these cannot be read, no controller is found and every limit is a gap.
	membership, _ := os.ReadFile("/proc/self/cgroup")
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	own := locate(string(membership), mounts)

	remedy := "run the executor as root, with /sys/fs/cgroup writable"
	if _, legacy := own[memory]; legacy {
		for _, controller := range []string{cpu, cpuacct, memory, pids} {
			if at, ok := own[controller]; ok && writable(at.dir) {
				t.parents[controller] = at.dir
			}
		}
	} else if at, ok := own[""]; ok {
		remedy = "start the executor with `systemd-run --user --scope -p Delegate=yes`, or as a service with Delegate=yes; " +
			"in a container, make /sys/fs/cgroup writable and the executor its main process"
		parent, controllers := claim(at)
		for _, controller := range controllers {
			t.unified, t.parents[controller] = true, parent
		}
	}
	for controller, resource := range resources {
		if t.parents[controller] == "" {
			t.Gaps[resource] = "no cgroup for that is delegated to this process: " + remedy
		}
	}
	if dir := t.parents[memory]; t.unified && dir != "" && !isRoot(dir) && !exists(dir, "memory.swap.max") && hasSwap() {
		delete(t.parents, memory)
		t.Gaps[resources[memory]] = "the kernel does not account for swap: boot with swapaccount=1, or turn swap off"
	}
	return t
}

// At returns the tree under a v2 cgroup that is known to pass on every controller, such as a VM's root.
func At(dir string) *Tree {
	return &Tree{unified: true, parents: map[string]string{cpu: dir, memory: dir, pids: dir}}
}

// place is a cgroup's folder, and the top of the hierarchy as far as it is mounted.
type place struct{ dir, top string }

// locate finds a process's cgroup for each v1 controller, and under the empty name for v2.
func locate(membership string, mounts []*mountinfo.Info) map[string]place {
	own := map[string]place{}
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) < 3 || filepath.Clean(fields[2]) != fields[2] {
			continue // a cgroup outside this process's namespace starts with /..
		}
		for controller := range strings.SplitSeq(fields[1], ",") {
			for _, m := range mounts {
				holds := m.FSType == "cgroup2"
				if controller != "" {
					holds = !holds && slices.Contains(strings.Split(m.VFSOptions, ","), controller)
				}
				if holds && layer.Within(fields[2], m.Root) {
					own[controller] = place{dir: filepath.Join(m.Mountpoint, strings.TrimPrefix(fields[2], m.Root)), top: m.Mountpoint}
				}
			}
		}
	}
	return own
}

func writable(p string) bool { return unix.Access(p, unix.W_OK) == nil }

func exists(dir, name string) bool { return unix.Access(filepath.Join(dir, name), unix.F_OK) == nil }

func hasSwap() bool {
	var info unix.Sysinfo_t
	return unix.Sysinfo(&info) != nil || info.Totalswap > 0
}

// words returns the words of a control file, or none if it cannot be read.
func words(dir, name string) []string {
	content, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.Fields(string(content))
}

func write(dir, name, value string) error {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(value)
	return err
}
