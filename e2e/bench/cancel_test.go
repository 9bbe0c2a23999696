//go:build tools

package bench

import (
	"errors"
	"os/exec"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// sleepers is how many jobs, or plain processes, sleep at once.
const sleepers = 8

// BenchmarkCancel times the cancellation of the oldest of eight sleeping jobs, from the client's call until its command
// and its guest agent are both dead. The peer kills and waits for the oldest of eight children.
func BenchmarkCancel(b *testing.B) {
	w := harness.New(b)
	w.Up()
	cancel, settle := cancelJob(b, w)
	contenders := []contender{cancel, killChild(b, settle)}
	times := timeByTurns(max(300 / *shrink, 1), contenders...)
	report(b, contenders, times)
	extra := times[0].percentile(99) - times[1].percentile(99)
	b.ReportMetric(extra, "extra-p99-ms")
	b.Logf("a cancellation takes %.1f ms more than a kill, at the p99", extra)
}

// cancelJob also returns a function that waits until the cancelled job has its receipt.
func cancelJob(b *testing.B, w *harness.World) (_ contender, settle func()) {
	var (
		api      = w.Client()
		jobs     []sleeper
		started  int
		watched  []int32
		answered = make(chan error, 1)
	)
	settle = func() {
		require.NoError(b, <-answered)
		require.Equal(b, events.Cancelled, w.Await(jobs[0].id, harness.Final).State)
		jobs = jobs[1:]
	}
	reset := func() {
		for ; len(jobs) < sleepers; started++ {
			jobs = append(jobs, startSleeper(b, w, api, started))
		}
		watched = nil
		for _, pid := range []int{jobs[0].command, jobs[0].agent} {
			fd, err := unix.PidfdOpen(pid, 0)
			require.NoError(b, err)
			watched = append(watched, int32(fd))
		}
	}
	return contender{name: "triplane", reset: reset, run: func() {
		go func() {
			_, err := api.Cancel(b.Context(), jobs[0].id, events.Cancel{})
			answered <- err
		}()
		for _, fd := range watched {
			awaitDeath(b, w, fd)
		}
	}}, settle
}

// awaitDeath closes the pidfd.
func awaitDeath(b *testing.B, w *harness.World, pidfd int32) {
	defer unix.Close(int(pidfd))
	for {
		dead, err := unix.Poll([]unix.PollFd{{Fd: pidfd, Events: unix.POLLIN}}, int(w.Patience.Milliseconds()))
		if !errors.Is(err, unix.EINTR) {
			require.Equal(b, 1, dead, "the process lives on: %v", err)
			return
		}
	}
}

func killChild(b *testing.B, settle func()) contender {
	var children []*exec.Cmd
	kill := func() {
		require.NoError(b, children[0].Process.Kill())
		require.Error(b, children[0].Wait())
		children = children[1:]
	}
	b.Cleanup(func() {
		for len(children) > 0 {
			kill()
		}
	})
	return contender{name: "kill", run: kill, reset: func() {
		for len(children) < sleepers {
			child := exec.Command("sleep", "3600")
			require.NoError(b, child.Start())
			children = append(children, child)
		}
		settle()
		time.Sleep(rest / 10)
	}}
}

// sleeper is a job whose command sleeps, and its two processes.
type sleeper struct {
	id             string
	command, agent int
}

// startSleeper tells a job's command from the others by its number.
func startSleeper(b *testing.B, w *harness.World, api *client.Client, number int) sleeper {
	argv := []string{"sleep", strconv.Itoa(3600 + number)}
	status, err := api.Submit(b.Context(), contract.Job{Steps: []contract.Step{{Run: contract.Command{Args: argv}}}})
	require.NoError(b, err)
	s := sleeper{id: status.ID}
	w.Eventually("the job sleeps", func() bool {
		for _, process := range w.Running() {
			if slices.Equal(process.Args, argv) {
				s.command, s.agent = process.PID, process.Parent
			}
		}
		return s.command != 0
	})
	return s
}
