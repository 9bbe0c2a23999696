package recovery

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

const openStep = "steps: [{name: work, open: true}]\n"

type openJob struct {
	t   *testing.T
	w   *harness.World
	api *client.Client
	id  string
}

func openJobOf(t *testing.T, w *harness.World, yaml string) openJob {
	return openJob{t: t, w: w, api: w.Client(), id: w.Submit(yaml)}
}

func script(text string) events.Exec { return events.Exec{Run: contract.Command{Shell: text}} }

// sh returns what a script printed, once its changes are saved.
func (j openJob) sh(key, text string) string {
	j.t.Helper()
	var out strings.Builder
	status, err := j.api.Exec(j.t.Context(), j.id, key, script(text), client.Streams{Stdout: &out, Stderr: &out, Sync: true})
	require.NoError(j.t, err)
	require.Equal(j.t, events.Succeeded, status.State, "%+v: %s", status.End, &out)
	require.True(j.t, status.Saved)
	return out.String()
}

// background leaves a command at a harness.Hold.
func (j openJob) background(key, first string) events.CommandStatus {
	j.t.Helper()
	command := script(first + "; " + harness.Hold)
	command.Background = true
	status, err := j.api.Start(j.t.Context(), j.id, key, command)
	require.NoError(j.t, err)
	j.w.AwaitHold(1)
	return status
}

func (j openJob) awaitStop(why events.Reason) {
	j.t.Helper()
	status := j.w.Await(j.id, func(s events.Status) bool { return s.WaitingFor == events.ForCommand && s.Open.Stopped == why })
	assert.False(j.t, status.Open.Live)
}

func (j openJob) close() *harness.Evidence {
	j.t.Helper()
	_, err := j.api.Close(j.t.Context(), j.id)
	require.NoError(j.t, err)
	requireSucceeds(j.t, j.w, j.id)
	return j.w.Evidence(j.id)
}

func sentStates(e *harness.Evidence) (states []events.State) {
	for _, line := range harness.Lines[receipt.TraceLine](e, receipt.TraceFile) {
		if line.Sent != nil {
			states = append(states, line.Sent.State)
		}
	}
	return states
}

func TestAnOpenJobOutlivesItsSchedulerAndItsExecutor(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	servers := w.ServeAll()
	j := openJobOf(t, w, openStep)
	assert.Equal(t, "one\n", j.sh("first", "echo one | tee -a log; echo home >~/kept"))
	servers["scheduler"].Restart()
	assert.Equal(t, "one\n", j.sh("first", "echo one | tee -a log; echo home >~/kept"), "the key's output, again")

	// An executor that shuts down saves even what a running command wrote.
	drained := j.background("", "echo two | tee -a log")
	servers["executor"].Stop()
	j.awaitStop(events.ReasonDrained)
	var out strings.Builder
	drained, err := j.api.Attach(t.Context(), j.id, drained.Number, client.Streams{Stdout: &out})
	require.NoError(t, err)
	assert.Equal(t, events.Cancelled, drained.State)
	assert.Equal(t, "two\n", out.String())
	executor := servers["executor"].Restart()
	assert.Equal(t, "one\ntwo\nhome\n", j.sh("", "cat log ~/kept"))

	// One that is killed loses that, and the command does not run again, even under its key.
	lost := j.background("lost", "echo three >>log")
	executor.Restart()
	j.awaitStop(events.ReasonExecutorLost)
	again, err := j.api.Start(t.Context(), j.id, "lost", *lost.Exec)
	require.NoError(t, err)
	assert.Equal(t, events.Lost, again.State)
	assert.Equal(t, "one\ntwo\n", j.sh("", "cat log"))

	e := j.close()
	assert.Contains(t, e.File(receipt.PatchFile), "+one\n+two\n")
	assert.Equal(t, []events.State{events.Succeeded, events.Cancelled, events.Succeeded, events.Lost, events.Succeeded}, sentStates(e))
	assert.Equal(t, "two\n", e.File("commands/2.stdout"))
	assert.Contains(t, e.Risks(), "commands_lost")
	assert.Empty(t, w.Leaks())
}

func TestAnIdleOpenJobStopsAndResumes(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	j := openJobOf(t, w, `
steps: [{wait_for: go}, {open: true}]
sandbox:
  idle_timeout: 1s
  on_resume: [{name: wake, run: "echo woke | tee /tmp/woke; sleep 800 & echo $! >/tmp/daemon"}]`)
	// Both are there when the sandbox starts. One that runs is activity, unless it is in the background.
	const slow = "sleep 1.3; test -e /tmp/woke || echo new"
	for key, command := range map[string]events.Exec{"slow": script(slow), "": {Run: contract.Command{Shell: harness.Hold}, Background: true}} {
		_, err := j.api.Start(t.Context(), j.id, key, command)
		require.NoError(t, err)
	}
	w.Run("signal", j.id, "go").OK()
	assert.Equal(t, "new\n", j.sh("slow", slow))
	j.awaitStop(events.ReasonIdleTimeout)
	assert.Empty(t, holders(w))
	assert.Equal(t, "woke\n", j.sh("", "kill -0 $(cat /tmp/daemon) && cat /tmp/woke"))
	assert.Equal(t, "woke\n", j.close().File("logs/wake.stdout"))
	assert.Empty(t, w.Leaks())
}

func TestTheSessionTimeoutOnlyStopsAnOpenJob(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	j := openJobOf(t, w, openStep+harness.Plane(fmt.Sprint("session_timeout_seconds: ", harness.Leeway.Seconds())))
	status, err := j.api.Exec(t.Context(), j.id, "", script("echo kept >file; sleep 800"), client.Streams{})
	require.NoError(t, err)
	assert.Equal(t, events.TimedOut, status.State)
	j.awaitStop(events.ReasonSandboxTimeout)
	assert.Contains(t, j.close().File(receipt.PatchFile), "+kept\n")
	assert.Empty(t, w.Leaks())
}

func TestMaxLifetimeEndsAnOpenJobWithItsDiff(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	// It counts from the submission, so it covers the queue and the sandbox's start too.
	j := openJobOf(t, w, openStep+fmt.Sprintf("sandbox: {max_lifetime: %s}", 2*harness.Leeway))
	j.sh("", "echo kept >file")
	requireEnds(t, w, j.id, events.TimedOut, events.ReasonMaxLifetime)
	assert.Contains(t, w.Evidence(j.id).File(receipt.PatchFile), "+kept\n")
	_, err := j.api.Start(t.Context(), j.id, "", script("true"))
	require.ErrorContains(t, err, "too late")
	assert.Empty(t, w.Leaks())
}

func TestAnOpenJobResumesFromMergedCheckpoints(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	j := openJobOf(t, w, "steps: [{run: echo old >doomed}, {open: true}]\nchecks: [{run: 'test ! -e doomed && test -e 40'}]")
	j.sh("", "rm doomed; touch 0")
	for i := 1; i <= 40; i++ {
		j.sh("", fmt.Sprintf("mv %d %d", i-1, i))
	}
	_, err := j.api.Stop(t.Context(), j.id)
	require.NoError(t, err)
	assert.Equal(t, "40\n", j.sh("", "ls"))

	layers := 0
	for _, e := range entries(t, w, j.id, "checkpointed") {
		if c := e.Activity.Checkpoint; c.Layer.Size > 0 {
			layers += 1 - c.Replaces
		}
	}
	assert.LessOrEqual(t, layers, 16)
	j.close()
}

func TestCancelEndsAnOpenJobsCommands(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	j := openJobOf(t, w, openStep)
	j.background("", "echo begun")
	w.Run("cancel", j.id).OK()
	requireEnds(t, w, j.id, events.Cancelled, events.ReasonCancelled)
	e := w.Evidence(j.id)
	assert.Equal(t, []events.State{events.Cancelled}, sentStates(e))
	assert.Equal(t, "begun\n", e.File("commands/1.stdout"))
	assert.Empty(t, w.Leaks())
}
