package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestAStepWaitsForNeitherChildrenNorInput(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	assert.Equal(t, "ok\n", w.Run("run", "--", "sh", "-c", "sleep 300 & echo ok").OK())
	assert.Empty(t, w.Run("run", "--", "cat").OK())
	assert.Empty(t, w.Leaks())
}

func TestADetachedChildIsKilledToo(t *testing.T) {
	t.Parallel()
	const job = `
steps:
  - name: parent
    run: setsid sh -c 'trap "" TERM HUP INT; echo detached; sleep 300' & sleep 300
`
	harness.EachUser(t, func(t *testing.T, w *harness.World) {
		w.Up()
		timed, cancelled := w.Submit(job+"    timeout: "+harness.Leeway.String()), w.Submit(job)
		w.AwaitOutput(timed, "parent", "detached")
		w.AwaitOutput(cancelled, "parent", "detached")
		w.Run("cancel", cancelled).OK()
		requireEnded(t, w.Await(timed, harness.Final), events.TimedOut, events.ReasonStepTimeout)
		requireEnded(t, w.Await(cancelled, harness.Final), events.Cancelled, events.ReasonCancelled)
		assert.Empty(t, w.Leaks())
	})
}

func TestThreeWaysToDieHaveThreeReasons(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	jobs := map[events.Reason]string{
		events.ReasonStepFailed:  "steps: [{run: exit 137}]",
		events.ReasonStepTimeout: "steps: [{run: sleep 300, timeout: 100ms}]",
	}
	// Elsewhere such a job is refused, which TestALimitIsEnforcedOrRefused shows.
	if limitsHold(w) {
		jobs[events.ReasonOutOfMemory] = withResources("memory: 32MiB", memoryHog)
	}
	for reason, job := range jobs {
		status := w.RunJob(job)
		requireEnded(t, status, reason.State(), reason)
		assert.Equal(t, 1, status.Attempt, "%s is no fault of the platform's", reason)
		assert.Equal(t, 1, status.Steps[0].Tries)
	}
}

func TestLargeOutput(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	const mebibyte = 1 << 20
	const line = "0123456789 abcde\n"
	script := func(size int) string { return fmt.Sprintf("yes %s | head -c %d", strings.TrimSpace(line), size) }
	output := func(size int) string { return strings.Repeat(line, size/len(line)+1)[:size] }

	for _, size := range []int{mebibyte * 99 / 100, 20 * mebibyte} {
		printed := w.Run("run", "--", "sh", "-c", script(size)).OK()
		assert.Equal(t, events.BlobOf([]byte(output(size))), events.BlobOf([]byte(printed)))
	}

	status := w.RunJob(fmt.Sprintf(`
steps: [{name: loud, run: %q}]
agent_compute_contract: {execution_plane: {limits: {log_size: 1MiB}}}
`, script(20*mebibyte)))
	requireSucceeded(t, status)
	evidence := w.Evidence(status.ID)
	mark, kept := strings.CutPrefix(evidence.File("logs/loud.stdout"), output(mebibyte))
	require.True(t, kept, "the log starts with the first MiB")
	assert.Contains(t, mark, fmt.Sprintf("output cut: %d more bytes", 19*mebibyte))
	assert.Contains(t, evidence.Risks(), "output_cut")
}

func TestALargeFileInSharedMemory(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	status := w.RunJob(underMemoryLimit(w, "head -c 128M /dev/zero >/dev/shm/block && test $(wc -c </dev/shm/block) = 134217728"))
	requireSucceeded(t, status)
}

// underMemoryLimit makes a job with room for 128 MiB of shared memory, where a limit can be set at all.
func underMemoryLimit(w *harness.World, script string) string {
	if limitsHold(w) {
		return withResources("memory: 256MiB", script)
	}
	return withResources("", script)
}

func TestTheThreeTimeouts(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	const rest = "\nchecks: [{run: 'true'}]\n"
	ids := map[events.Reason]string{
		events.ReasonStepTimeout:    w.Submit("steps: [{run: sleep 300, timeout: 200ms}]" + rest),
		events.ReasonSandboxTimeout: w.Submit("steps: [{run: sleep 300}]" + rest + "agent_compute_contract: {execution_plane: {session_timeout_seconds: 1}}"),
		events.ReasonJobTimeout:     w.Submit("steps: [{run: sleep 300}]" + rest + "timeout: 1s"),
	}
	for reason, id := range ids {
		status := w.Await(id, harness.Final)
		requireEnded(t, status, events.TimedOut, reason)
		assert.Equal(t, events.Skipped, status.Checks[0].State)
	}
	assert.Empty(t, w.Leaks())
}

func TestCtrlCCancelsTheJob(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("job.yaml", heldJob)
	for code, args := range map[int][]string{1: {"job.yaml"}, 130: {"--", "sh", "-c", "echo before; " + harness.Hold}} {
		// A terminal signals the whole foreground group, which must not take the server with it.
		command := w.Command(append([]string{"run", "--json"}, args...)...)
		command.SysProcAttr.Setpgid = true
		run := w.Launch(command)
		run.Await("before")
		require.NoError(t, syscall.Kill(-run.PID(), syscall.SIGINT))

		status := statusOf(run.Wait().Exits(code))
		requireEnded(t, status, events.Cancelled, events.ReasonCancelled)
		assert.Equal(t, 1, status.Attempt)
		assert.Empty(t, w.Leaks())
	}
}
