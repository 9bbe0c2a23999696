package guest

import (
	"errors"
	"os"
	"runtime/debug"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// reaper waits for the children of an open box's agent, and for the orphans that come to it. It rests while there
// are none, which is when Run does its own waiting.
type reaper struct {
	mu      sync.Mutex
	awaited map[int]chan<- sandbox.Result
	// resting is closed when there is no child left, and nil from then until the next.
	resting chan struct{}
}

// adopt starts a child that leads a session.
func (r *reaper) adopt(start func() (pid int, err error)) (Child, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Another command can stop the child before its program starts, and so hold our thread where the runtime cannot
	// reach it. A collection would wait for that thread, and the lease for the collection.
	collecting := debug.SetGCPercent(-1)
	pid, err := start()
	debug.SetGCPercent(collecting)
	if err != nil {
		return nil, err
	}
	ended := make(chan sandbox.Result, 1)
	r.awaited[pid] = ended
	if r.resting == nil {
		r.resting = make(chan struct{})
		go r.reap()
	}
	return leader{pid, ended}, nil
}

func (r *reaper) reap() {
	for more := true; more; {
		var status unix.WaitStatus
		var usage unix.Rusage
		pid, err := unix.Wait4(-1, &status, unix.WALL, &usage)
		r.mu.Lock()
		if ended := r.awaited[pid]; ended != nil && !status.Stopped() {
			delete(r.awaited, pid)
			ended <- ResultOf(status, usage)
		}
		if errors.Is(err, unix.ECHILD) && len(r.awaited) == 0 {
			close(r.resting)
			r.resting, more = nil, false
		}
		r.mu.Unlock()
	}
}

// rest returns once every process has been reaped.
func (r *reaper) rest() {
	r.mu.Lock()
	resting := r.resting
	r.mu.Unlock()
	if resting != nil {
		<-resting
	}
}

// ResultOf describes a process that has been waited for.
func ResultOf(status unix.WaitStatus, usage unix.Rusage) sandbox.Result {
	result := sandbox.Result{ExitCode: status.ExitStatus(), CPU: time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), PeakMemory: usage.Maxrss << 10}
	if status.Signaled() {
		result.ExitCode = exitSignal + int(status.Signal())
	}
	return result
}

// leader is a [Child] whose id is also that of its group and its session.
type leader struct {
	pid   int
	ended <-chan sandbox.Result
}

func (l leader) Wait() (sandbox.Result, error) { return <-l.ended, nil }

func (l leader) Signal(signal unix.Signal) { _ = unix.Kill(-l.pid, signal) } // it may have just ended

// Kill goes by groups, which no fork can outrun. The leader's is the last, so that its end finds the rest killed.
func (l leader) Kill() {
	l.Signal(unix.SIGSTOP)
	defer l.Signal(unix.SIGKILL)
	const mostRounds = 100
	seen := map[int]bool{}
	for round, found := 0, true; found && round < mostRounds; round++ {
		found = false
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			if err != nil || seen[pid] {
				continue
			}
			session, _ := unix.Getsid(pid)
			if group, err := unix.Getpgid(pid); err == nil && session == l.pid && group != l.pid {
				_, _ = unix.Kill(-group, unix.SIGKILL), unix.Kill(pid, unix.SIGKILL)
				seen[pid], found = true, true
			}
		}
	}
}
