//go:build tools

package chaos

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/bus"
)

// cluster is the deployment: each service in its own process, under a supervisor.
type cluster struct {
	w       *harness.World
	members []*member
}

// member is one service, through all its restarts.
type member struct {
	service string
	// log is a file, and not on the disk that is filled.
	log     string
	process atomic.Pointer[os.Process]
	// frozen counts the pauses that it is in.
	frozen atomic.Int32
	// panics counts the processes that ended with Go's exit code for one.
	panics atomic.Int32
}

func startCluster(t *testing.T, w *harness.World) *cluster {
	c := &cluster{w: w}
	dir := cmp.Or(*logDir, t.TempDir())
	require.NoError(t, os.MkdirAll(dir, 0o755))
	var supervisors sync.WaitGroup
	t.Cleanup(supervisors.Wait)
	for i, service := range append([]string{"scheduler", "executor"}, harness.Services...) {
		m := &member{service: service, log: filepath.Join(dir, fmt.Sprintf("%s-%d.log", service, i))}
		log, err := os.Create(m.log)
		require.NoError(t, err)
		c.members = append(c.members, m)
		supervisors.Go(func() {
			defer log.Close()
			for again := true; again; again = bus.Pause(t.Context(), 500*time.Millisecond) {
				command := w.Command("serve", service, "--drain=1s")
				command.Stdout, command.Stderr = log, log
				assert.NoError(t, m.run(t.Context(), command))
			}
		})
	}
	return c
}

func (m *member) run(ctx context.Context, command *exec.Cmd) error {
	command.SysProcAttr.Pdeathsig = syscall.SIGKILL
	if err := command.Start(); err != nil {
		return err
	}
	m.process.Store(command.Process)
	defer context.AfterFunc(ctx, func() { m.signal(syscall.SIGKILL) })()
	if _ = command.Wait(); command.ProcessState.ExitCode() == 2 {
		m.panics.Add(1)
	}
	return nil
}

// signal does nothing to a member that is between processes.
func (m *member) signal(signal syscall.Signal) {
	if process := m.process.Load(); process != nil {
		_ = process.Signal(signal)
	}
}

func (c *cluster) serving(service string) []*member {
	return slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return m.service != service })
}

func (c *cluster) killSchedulers() {
	for _, m := range c.serving("scheduler") {
		m.signal(syscall.SIGKILL)
	}
}

func (c *cluster) schedulerFrozen() bool {
	return slices.ContainsFunc(c.serving("scheduler"), func(m *member) bool { return m.frozen.Load() > 0 })
}

// busy returns an executor that has a sandbox, or nil.
func (c *cluster) busy() *member {
	for _, running := range c.w.Running() {
		for _, m := range c.serving("executor") {
			if p := m.process.Load(); p != nil && p.Pid == running.Parent && m.frozen.Load() == 0 && running.Args[0] == "triplane-guest" {
				return m
			}
		}
	}
	return nil
}
