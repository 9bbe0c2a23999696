package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

// Running is a live process of a world, whoever started it.
type Running struct {
	PID, Parent int
	Args        []string
}

func (r Running) String() string { return fmt.Sprintf("process %d %q", r.PID, r.Args) }

func (r Running) isCommand() bool { return filepath.Base(r.Args[0]) == "triplane" }

// Running lists the processes that run the world's Binary, and all their descendants. That covers its
// sandboxes, since nothing in one outlives its agent. In a deployment it adds the commands of the world's jobs.
func (w *World) Running() []Running {
	var ours, others []Running
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		process, alive := inspect(entry.Name())
		program, _ := os.Readlink(filepath.Join("/proc", entry.Name(), "exe"))
		if alive && (program == w.Binary || w.deployment != nil && w.deployment.runs(process.PID)) {
			ours = append(ours, process)
		} else if alive {
			others = append(others, process)
		}
	}
	for i := 0; i < len(ours); i++ {
		for _, process := range others {
			if process.Parent == ours[i].PID {
				ours = append(ours, process)
			}
		}
	}
	return ours
}

func inspect(pid string) (process Running, alive bool) {
	stat, err := os.ReadFile(filepath.Join("/proc", pid, "stat"))
	if err != nil {
		return process, false
	}
	var state string
	_, _ = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &process.Parent) // the name may hold spaces
	args, _ := os.ReadFile(filepath.Join("/proc", pid, "cmdline"))
	process.Args = strings.Split(strings.TrimSuffix(string(args), "\x00"), "\x00")
	process.PID, err = strconv.Atoi(pid)
	return process, err == nil && state != "Z"
}

// Background lists the servers that commands started for themselves.
func (w *World) Background() []Running {
	return slices.DeleteFunc(w.Running(), func(r Running) bool { return !slices.Contains(r.Args, "--background") })
}

// Leaks describes what the world's jobs hold: processes, cgroups, mounts, journal entries and working
// files. Once every job is final there should be none. One spare jail that no job has touched is no leak.
func (w *World) Leaks() []string {
	if w.deployment != nil {
		return w.leaksBeside(spare{})
	}
	// A spare that comes or goes during the search would pass for a leak.
	for deadline := time.Now().Add(w.Patience); ; time.Sleep(10 * time.Millisecond) {
		before, steady := w.spare()
		leaks := w.leaksBeside(before)
		if after, still := w.spare(); steady && still && after.journal == before.journal || time.Now().After(deadline) {
			return leaks
		}
	}
}

func (w *World) leaksBeside(ready spare) []string {
	var leaks []string
	for _, process := range w.Running() {
		if !process.isCommand() && process.PID != ready.Agent.PID {
			leaks = append(leaks, process.String())
		}
	}
	for _, dir := range w.cgroups() {
		if !slices.Contains(ready.Cgroups, dir) {
			leaks = append(leaks, "cgroup "+dir)
		}
	}
	for line := range strings.Lines(w.Read("/proc/self/mountinfo")) {
		if strings.Contains(line, w.root+"/") {
			leaks = append(leaks, "mount "+strings.TrimSpace(line))
		}
	}
	files := w.stored(journals, workingFiles, checkpoints)
	if w.deployment != nil {
		files = w.deployedFiles()
	}
	for _, path := range files {
		if path != ready.journal {
			leaks = append(leaks, "file "+path)
		}
	}
	return leaks
}

// What a data directory holds for each sandbox or job.
const (
	journals     = "executors/*/native/boxes/*"
	workingFiles = "blobs/*/jobs/*"
	checkpoints  = "blobs/*/checkpoints/*"
	archives     = "evidence/[^.]*/*"
)

func (w *World) stored(patterns ...string) []string {
	var paths []string
	for _, pattern := range patterns {
		found, _ := fs.Glob(os.DirFS(w.Data), pattern) // the patterns are well formed
		paths = append(paths, found...)
	}
	return paths
}

// cgroups finds those named after the world's jobs and sandboxes, without trusting the journal to list them.
func (w *World) cgroups() []string {
	var found []string
	owners := append(w.stored(journals, archives), w.spareNames()...)
	ours := func(name string) bool {
		if w.deployment != nil {
			return w.deployment.owns("/" + name)
		}
		return slices.ContainsFunc(owners, func(owner string) bool { return strings.HasPrefix(name, "triplane-"+filepath.Base(owner)) })
	}
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, _ error) error { // others' cgroups come and go
		if entry != nil && entry.IsDir() && ours(entry.Name()) {
			found = append(found, path)
		}
		return nil
	})
	return found
}

func (w *World) killAll() {
	for _, p := range w.processes() {
		_ = p.command.Process.Kill() // it may have ended
	}
	w.Eventually("the world's processes have ended", func() bool {
		left := w.Running()
		for _, process := range left {
			_ = syscall.Kill(process.PID, syscall.SIGKILL) // it may have ended
		}
		return len(left) == 0
	})
	for _, p := range w.processes() {
		p.Wait()
	}
}

// listing is what a journal holds.
type listing struct {
	Cgroups []string
	Agent   struct{ PID int }
}

func (w *World) listed(journal string) (h listing) {
	content, _ := os.ReadFile(filepath.Join(w.Data, journal)) // its sandbox may have just gone
	for line := range bytes.Lines(content) {
		_ = json.Unmarshal(line, &h) // nothing was made on the strength of a torn line
	}
	return h
}

// removeCgroups does what the next executor would have done for one that was killed.
func (w *World) removeCgroups() {
	for _, journal := range w.stored(journals) {
		for _, dir := range slices.Backward(w.listed(journal).Cgroups) {
			w.Eventually(dir+" can be removed", func() bool {
				err := os.Remove(dir)
				return err == nil || os.IsNotExist(err)
			})
		}
	}
}

// LoseData deletes the data directory of servers that were killed, as if with their machine: the cgroups go too.
func (w *World) LoseData() {
	w.t.Helper()
	w.removeCgroups()
	require.NoError(w.t, os.RemoveAll(w.Data))
}
