package placement

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestADrainedExecutorFinishesItsWorkAndStaysDrained(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	server := w.Up()
	running := w.Submit(heldJob)
	w.AwaitHold(1)
	e := executors(w)[0]
	assert.Equal(t, "default local", e.Pool+" "+e.Region)
	assert.Contains(t, w.Run("executors", "drain", "nobody").Exits(2).Stderr, `no executor "nobody"`)
	w.Run("executors", "drain", e.Name).OK()
	queued := w.Submit(quickJob)
	w.Await(queued, queuedFor(events.ReasonExecutorsDraining))
	w.Release()
	assert.Nil(t, requireSucceeds(t, w, running).Cost, "the pool has no rates")

	server.Restart()
	after := executors(w)
	assert.Len(t, after, 1)
	assert.Equal(t, e.Name+" drained", after[0].Name+" "+string(after[0].State))
	w.Await(w.Submit(quickJob), queuedFor(events.ReasonExecutorsDraining))
	assert.Equal(t, "executor "+e.Name+": ready\n", w.Run("executors", "resume", e.Name).OK())
	requireSucceeds(t, w, queued)
}

func TestADrainCanHandRunningJobsBackAtNoCost(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up("--nats-listen=127.0.0.1:0")
	id := w.Submit(heldJob + "agent_compute_contract: {control_plane: {max_attempts: 1}}")
	w.AwaitHold(1)
	first := executors(w)[0]
	w.Serve("executor")
	w.Run("executors", "drain", first.Process, "--hand-back").OK()
	w.Await(id, func(s events.Status) bool { return s.Steps[1].Tries == 2 })
	w.Release()

	assert.Equal(t, 1, requireSucceeds(t, w, id).Attempt)
	e := w.Evidence(id)
	assert.Equal(t, "held was stopped: its executor was drained", e.Run.Commands[1].Failure.Message)
	assert.NotEqual(t, first.Name, e.Run.Attempts[1].Host)
	assert.Empty(t, w.Leaks())
}

func TestADrainStaysWithItsPoolAndAnotherPoolSweepsUp(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure("pools: {a: {region: eu}, b: {region: eu}, c: {region: eu, tags: [gpu]}}")
	w.Up("--pool=a", "--nats-listen=127.0.0.1:0")
	killed := w.Serve("executor", "--pool=c")
	w.Submit(heldJob + plane("requires: [gpu]"))
	w.AwaitHold(1)
	w.Run("executors", "drain", executors(w)[1].Name).OK()
	journals := func() []string {
		found, _ := filepath.Glob(filepath.Join(w.Data, "executors", "c-1", "native", "boxes", "*")) // it is well formed
		return found
	}
	killed.Kill()
	assert.NotEmpty(t, journals())

	w.Serve("executor", "--pool=b")
	assert.Empty(t, journals())
	killed.Restart()
	var states []string
	for _, e := range executors(w) {
		states = append(states, e.Pool+" "+string(e.State))
	}
	assert.Equal(t, []string{"a ready", "b ready", "c drained"}, states)
}
