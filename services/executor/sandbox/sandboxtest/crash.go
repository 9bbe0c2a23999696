//go:build linux

package sandboxtest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	// executorName is the argv[0] under which the test binary plays an executor.
	executorName = "sandboxtest-executor"
	// shortLease follows a long one, so that no stall can end a command before its time. A remote machine's lease
	// cannot be cut short, so it has remoteLease from the start.
	shortLease, remoteLease = 3 * time.Second, 9 * time.Second
	// openSuffix ends the name of a box in which that executor starts its command, instead of running it.
	openSuffix = "-open"
)

// playExecutor runs one long command, under a lease that it renews for as long as it runs itself. It prints a
// line when the command has started, and exits if that ends. A line on its input makes the lease short.
func playExecutor(subject Subject, dir, name, lease string) {
	var shortened atomic.Bool
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); { // ends if the suite itself dies
			shortened.Store(true)
		}
		os.Exit(1)
	}()
	err := func() error {
		lasts, err := time.ParseDuration(lease)
		if err != nil {
			return err
		}
		driver, err := subject.Open(dir)
		if err != nil {
			return err
		}
		spec := NewSpec(driver)
		spec.Name, spec.HeldUntil = name, func() time.Time {
			if shortened.Load() {
				return time.Now().Add(shortLease)
			}
			return time.Now().Add(lasts)
		}
		spec.Open = strings.HasSuffix(name, openSuffix)
		box, err := driver.Create(context.Background(), spec)
		if err != nil {
			return err
		}
		cmd := shell("echo started; sleep 600")
		cmd.Stdout = os.Stdout
		if !spec.Open {
			_, err = box.Run(context.Background(), cmd)
			return err
		}
		p, err := box.Start(context.Background(), cmd)
		if err == nil {
			_, err = p.Wait()
		}
		return err
	}()
	fmt.Println("ended:", err)
	os.Exit(1)
}

// executor is such a process in the middle of its command.
type executor struct {
	*os.Process
	// said yields its next line.
	said  <-chan string
	input io.Writer
}

// abandon lets harm come to an executor, after which all the processes of its box must end by themselves, and a
// sweep must leave nothing. One on this machine starts with a lease that outlasts the case.
func (f *fixture) abandon(name string, harm func(executor)) {
	lease := time.Hour
	if f.subject.Remote != nil {
		lease = remoteLease
	}
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{executorName, f.dir, name, lease.String()}, Stderr: os.Stderr}
	input, err := cmd.StdinPipe()
	require.NoError(f, err)
	output, err := cmd.StdoutPipe()
	require.NoError(f, err)
	require.NoError(f, cmd.Start())
	defer cmd.Process.Kill() //nolint:errcheck // only matters if the case fails early
	said := make(chan string, 2)
	go func() {
		defer close(said)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			said <- lines.Text()
		}
	}()
	require.Equal(f, "started", <-said)
	runs := f.watch(cmd.Process.Pid, name)
	f.eventually("the box's processes are seen", runs)

	harm(executor{cmd.Process, said, input})
	require.Error(f, cmd.Wait())
	f.eventually("the box's processes end", func() bool { return !runs() })
	require.NotEmpty(f, f.subject.Remains(f.dir, name))
	next, err := f.subject.Open(f.dir)
	require.NoError(f, err)
	require.NoError(f, next.Sweep(f.ctx))
	assert.Empty(f, f.subject.Remains(f.dir, name))
}

// kill abandons a box by killing its executor. One on this machine must die of that alone.
func (f *fixture) kill(name string) {
	f.abandon(name, func(e executor) { require.NoError(f, e.Kill()) })
}

// watch returns what tells whether any process of an executor's box runs. A remote machine stays until it is swept, so
// there only the command counts.
func (f *fixture) watch(executor int, name string) (runs func() bool) {
	if f.subject.Remote != nil {
		return func() bool { return f.runsAfar(name, "600") }
	}
	box := descendants(executor)
	require.NotEmpty(f, box)
	return func() bool {
		return slices.ContainsFunc(processes(), func(p process) bool {
			return slices.ContainsFunc(box, func(was process) bool { return p.id == was.id && p.started == was.started })
		})
	}
}

var crashCases = []testCase{
	{"a killed executor's box dies, and is swept", func(f *fixture) {
		f.kill(f.spec().Name)
	}},
	{"a killed executor's open box dies too", func(f *fixture) {
		f.kill(f.spec().Name + openSuffix)
	}},
	{"a frozen executor's box ends its command", func(f *fixture) {
		// An executor that thaws renews its lease, so only the box itself can have ended the command. One that is
		// starved of processor time may be late to, and is given longer.
		f.abandon(f.spec().Name, func(e executor) {
			lease := remoteLease
			if f.subject.Remote == nil {
				lease = shortLease
				_, err := fmt.Fprintln(e.input)
				require.NoError(f, err)
				time.Sleep(time.Second) // for a renewal, which otherwise comes before the next round
			}
			for frozen := lease * 4 / 3; f.ctx.Err() == nil; frozen *= 2 {
				require.NoError(f, e.Signal(syscall.SIGSTOP))
				time.Sleep(frozen)
				require.NoError(f, e.Signal(syscall.SIGCONT))
				select {
				case line := <-e.said:
					assert.Regexp(f, "^ended: .*lease", line)
					return
				case <-time.After(frozen):
				}
			}
			require.Fail(f, "the command ran on")
		})
	}},
}
