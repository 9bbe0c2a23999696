//go:build tools

package limits

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// memoryCap is for a server, its commands and its sandboxes together.
const memoryCap = 384 << 20

// huge is a size that nothing could hold, or read through within a test's patience.
const huge = 1 << 40

// capped is a world whose commands start inside a cgroup, where the test may make one. Either way the peak of each
// is judged when it ends.
type capped struct {
	*harness.World
	t      *testing.T
	cgroup string
}

func newCapped(t *testing.T) capped {
	t.Parallel()
	cgroup := makeCgroup(t) // first, so that it is removed after the world's processes have ended
	return capped{World: harness.New(t), t: t, cgroup: cgroup}
}

// makeCgroup makes a child of the test's own. Cgroup v2 gives no memory limit to the child of one that has processes.
func makeCgroup(t *testing.T) string {
	membership, err := os.ReadFile("/proc/self/cgroup")
	require.NoError(t, err)
	own := regexp.MustCompile(`(?m)^\d+:memory:(.*)$`).FindSubmatch(membership)
	if own == nil {
		t.Log("there is no memory controller of cgroup v1, so only peaks are judged")
		return ""
	}
	dir, err := os.MkdirTemp(filepath.Join("/sys/fs/cgroup/memory", string(own[1])), "limits-test-")
	if err != nil {
		t.Logf("only peaks are judged: %v", err)
		return ""
	}
	t.Cleanup(func() {
		assert.Eventually(t, func() bool { return removeCgroup(dir) == nil }, time.Minute, 10*time.Millisecond)
	})
	require.NoError(t, os.WriteFile(filepath.Join(dir, "memory.limit_in_bytes"), []byte(strconv.Itoa(memoryCap)), 0))
	return dir
}

func removeCgroup(dir string) error {
	var dirs []string
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	})
	for _, path := range slices.Backward(dirs) {
		err = os.Remove(path)
	}
	return err
}

func (c capped) command(args ...string) *exec.Cmd {
	if c.cgroup == "" {
		return c.Command(args...)
	}
	return c.Program("sh", append([]string{"-ec", `echo $$ >"$0/cgroup.procs"; exec "$@"`, c.cgroup, c.Binary}, args...)...)
}

func (c capped) judgePeak(ended *exec.Cmd) {
	c.t.Helper()
	// The kernel starts a child's peak at its parent's.
	var own syscall.Rusage
	require.NoError(c.t, syscall.Getrusage(syscall.RUSAGE_SELF, &own))
	peak := ended.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	assert.LessOrEqual(c.t, peak, max(memoryCap>>10, own.Maxrss), "the peak, in KiB, of %s", ended)
}

// refuses runs a command that must end with a code, and returns what it said.
func (c capped) refuses(code int, args ...string) string {
	c.t.Helper()
	command := c.command(args...)
	result := c.Launch(command).Wait().Exits(code)
	c.judgePeak(command)
	assert.Less(c.t, len(result.Stderr), 32<<10, "a refusal quotes little of its input")
	return result.Stderr
}

// up starts a server. When the test ends, that must still run a job.
func (c capped) up(flags ...string) {
	command := c.command(append([]string{"up", "--drain=200ms"}, flags...)...)
	server := c.Launch(command)
	server.Await(`"message":"ready"`)
	c.t.Cleanup(func() {
		if c.t.Failed() {
			c.t.Log(server.Stderr())
			return
		}
		assert.Equal(c.t, events.Succeeded, c.RunJob(`steps: [{run: "true"}]`).State)
		server.Stop().Exits(0)
		c.judgePeak(command)
	})
}

// fails requires that a job fails for a reason, at its first attempt.
func (c capped) fails(job string, reason events.Reason, message string) {
	c.t.Helper()
	status := c.Await(c.Submit(job), harness.Final)
	assert.Equal(c.t, reason, status.Reason, "%s\n%s", job, status.Message)
	assert.Contains(c.t, status.Message, message, job)
	assert.Less(c.t, len(status.Message), 1<<10, "a failure quotes little of its input")
	assert.Equal(c.t, 1, status.Attempt, job)
}

// enlarge makes a file huge without using the disk.
func (c capped) enlarge(name string) {
	c.t.Helper()
	require.NoError(c.t, os.Chmod(c.Path(name), 0o600))
	require.NoError(c.t, os.Truncate(c.Path(name), huge))
}

func nested(open, end string, depth int) string {
	return strings.Repeat(open, depth) + strings.Repeat(end, depth)
}
