//go:build tools

package chaos

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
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
	t           *testing.T
	logs        string
	supervisors sync.WaitGroup

	mu      sync.Mutex
	members []*member
}

// member is one service, through all its restarts.
type member struct {
	service string
	machine *harness.World
	// log is a file, and not on the disk that is filled.
	log     string
	process atomic.Pointer[os.Process]
	// frozen counts the pauses that it is in.
	frozen atomic.Int32
	// panics counts the processes that ended with Go's exit code for one.
	panics atomic.Int32
	// end kills it for good, after which life is over.
	life context.Context
	end  context.CancelFunc
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t, logs: filepath.Join(cmp.Or(*logDir, t.TempDir()), t.Name())}
	require.NoError(t, os.MkdirAll(c.logs, 0o755))
	t.Cleanup(c.supervisors.Wait)
	return c
}

func (c *cluster) start(machine *harness.World, service string, flags ...string) *member {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := &member{service: service, machine: machine, log: filepath.Join(c.logs, fmt.Sprintf("%s-%d.log", service, len(c.members)))}
	m.life, m.end = context.WithCancel(c.t.Context())
	log, err := os.Create(m.log)
	require.NoError(c.t, err)
	c.members = append(c.members, m)
	c.supervisors.Go(func() {
		defer log.Close()
		for again := true; again; again = bus.Pause(m.life, 500*time.Millisecond) {
			command := machine.Command(append([]string{"serve", service, "--drain=1s"}, flags...)...)
			command.Stdout, command.Stderr = log, log
			assert.NoError(c.t, m.run(m.life, command))
		}
	})
	return m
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

// living leaves out the members of a lost region.
func (c *cluster) living() []*member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return m.life.Err() != nil })
}

func (c *cluster) serving(service string) []*member {
	return slices.DeleteFunc(c.living(), func(m *member) bool { return m.service != service })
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
	executors := c.serving("executor")
	rand.Shuffle(len(executors), func(i, j int) { executors[i], executors[j] = executors[j], executors[i] })
	if i := slices.IndexFunc(executors, (*member).busy); i >= 0 {
		return executors[i]
	}
	return nil
}

func (m *member) busy() bool {
	p := m.process.Load()
	return p != nil && m.frozen.Load() == 0 && slices.ContainsFunc(m.machine.Running(), func(r harness.Running) bool {
		return r.Parent == p.Pid && r.Args[0] == "triplane-guest"
	})
}
