//go:build linux

package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// leaf is where the executor's processes go, because a v2 cgroup that holds any cannot pass
// controllers on to its children.
const leaf = "triplane-executor"

// claim finds a v2 cgroup to put boxes in, and returns the controllers that it passes on. It tries:
//
//  1. the executor's own cgroup, if only this program runs in it;
//  2. an ancestor that may be written, as root or a desktop user has;
//  3. its own cgroup again, if the rest are what started it, as in a container.
func claim(own place) (dir string, controllers []string) {
	if filepath.Base(own.dir) == leaf {
		own.dir = filepath.Dir(own.dir)
	}
	if vacate(own.dir, sameProgram) {
		if controllers := enable(own.dir); len(controllers) > 0 {
			return own.dir, controllers
		}
	}
	best := ""
	for dir := own.dir; dir != own.top; {
		dir = filepath.Dir(dir)
		if (isRoot(dir) || len(words(dir, "cgroup.procs")) == 0) && (best == "" || len(offered(dir)) > len(offered(best))) {
			best = dir
		}
	}
	if best != "" {
		if controllers := enable(best); len(controllers) > 0 {
			return best, controllers
		}
	}
	if vacate(own.dir, func(pid int) bool { return sameProgram(pid) || sameOrigin(pid) }) {
		return own.dir, enable(own.dir)
	}
	return "", nil
}

// isRoot tells the machine's root cgroup, which may hold processes, from the root of a container.
func isRoot(dir string) bool { return !exists(dir, "cgroup.type") }

// offered returns the controllers that this process could pass on from dir.
func offered(dir string) []string {
	if !writable(dir) || !writable(filepath.Join(dir, "cgroup.procs")) {
		return nil
	}
	return slices.DeleteFunc(words(dir, "cgroup.controllers"), func(name string) bool { return resources[name] == "" })
}

func enable(dir string) []string {
	return slices.DeleteFunc(offered(dir), func(name string) bool { return write(dir, "cgroup.subtree_control", "+"+name) != nil })
}

// vacate moves a cgroup's processes into its leaf, provided that every one is ours. It reports whether
// the cgroup can now pass controllers on.
func vacate(dir string, ours func(pid int) bool) bool {
	if len(offered(dir)) == 0 {
		return false
	}
	// A process may fork while the others are moved.
	for range 3 {
		processes := words(dir, "cgroup.procs")
		if len(processes) == 0 || isRoot(dir) {
			return true
		}
		for _, process := range processes {
			// A process of another PID namespace is listed as 0.
			if pid, _ := strconv.Atoi(process); pid == 0 || !ours(pid) {
				return false
			}
		}
		if err := os.Mkdir(filepath.Join(dir, leaf), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return false
		}
		for _, process := range processes {
			_ = write(filepath.Join(dir, leaf), "cgroup.procs", process) // the next round sees what stayed
		}
	}
	return false
}

func sameProgram(pid int) bool {
	self, err := os.Stat("/proc/self/exe")
	if err != nil {
		return false
	}
	other, err := os.Stat("/proc/" + strconv.Itoa(pid) + "/exe")
	return err == nil && os.SameFile(self, other) && status(pid, "Uid") == os.Getuid()
}

// sameOrigin reports whether a process of this user shares a session with the executor or an ancestor.
func sameOrigin(pid int) bool {
	session, err := unix.Getsid(pid)
	if err != nil || status(pid, "Uid") != os.Getuid() {
		return false
	}
	for ancestor := os.Getpid(); ancestor > 0; ancestor = status(ancestor, "PPid") {
		if other, err := unix.Getsid(ancestor); err == nil && other == session {
			return true
		}
	}
	return false
}

// status returns the first number of a field in a process's status, or -1.
func status(pid int, field string) int {
	content, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status") // the process may be gone
	for line := range strings.Lines(string(content)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == field+":" {
			if n, err := strconv.Atoi(fields[1]); err == nil {
				return n
			}
		}
	}
	return -1
}
