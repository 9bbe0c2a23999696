package keep

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func openJob(t *testing.T, head string) contract.Job {
	doc, err := contract.Parse("job.yaml", []byte(head+"steps: [{name: work, open: true}]"))
	require.NoError(t, err)
	return doc.Job
}

func exec(t *testing.T, api *client.Client, id, script string) string {
	t.Helper()
	var out strings.Builder
	_, err := api.Exec(t.Context(), id, "", events.Exec{Run: contract.Command{Shell: script}}, client.Streams{Stdout: &out, Sync: true})
	require.NoError(t, err)
	return out.String()
}

func stop(t *testing.T, api *client.Client, id string) *events.Snapshot {
	t.Helper()
	status, err := api.Stop(t.Context(), id)
	require.NoError(t, err)
	require.NotNil(t, status.Sandbox.Left)
	return status.Sandbox.Left
}

func closes(t *testing.T, w *harness.World, id string) events.Status {
	t.Helper()
	_, err := w.Client().Close(t.Context(), id)
	require.NoError(t, err)
	status := w.Await(id, harness.Final)
	require.Equal(t, events.Succeeded, status.State, status.Message)
	return status
}

func TestRacersOpenOneSandboxWhichStopsAndResumes(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	server := w.Up()
	api, job := w.Client(), openJob(t, persistent("key: desk, "+hooks))
	race := func() string {
		ids := make([]string, 6)
		var racers sync.WaitGroup
		for i := range ids {
			racers.Go(func() {
				status, err := api.OpenSandbox(t.Context(), job)
				assert.NoError(t, err)
				ids[i] = status.ID
			})
		}
		racers.Wait()
		require.Equal(t, strings.Repeat(ids[0], len(ids)), strings.Join(ids, ""))
		return ids[0]
	}
	id := race()
	assert.Equal(t, "created\none\n", exec(t, api, id, "echo one >>log; head -c 2000000 /dev/urandom >~/big; cat log"))
	_, err := api.OpenSandbox(t.Context(), openJob(t, persistent("key: desk, "+hooks, "network: {allow: [a.test]}")))
	require.ErrorContains(t, err, "differs from this one in: agent_compute_contract")

	t.Log("each stop leaves a snapshot, which shares what has not changed")
	first := stop(t, api, id)
	assert.Equal(t, first.ID, snapshots(w, "desk")[0].ID)
	server.Restart()
	assert.Equal(t, id, race())
	assert.Equal(t, "created\none\nresumed\n", exec(t, api, id, "cat log"))
	second := stop(t, api, id)
	assert.Equal(t, first.ID, second.Parent)
	assert.Less(t, second.Added, second.Size/100)
	assert.Equal(t, second.ID, closes(t, w, id).Sandbox.Left.ID, "nothing has changed since")

	t.Log("the next job resumes it")
	next := race()
	assert.NotEqual(t, id, next)
	assert.Equal(t, "created\none\nresumed\nresumed\n", exec(t, api, next, "cat log"))
	status := closes(t, w, next)
	assert.Equal(t, []events.State{events.Skipped, events.Succeeded}, []events.State{status.Setup[0].State, status.Setup[1].State})
	assert.Contains(t, w.Evidence(next).File("patch.diff"), "+one\n")
	assert.Equal(t, "2000000\n", prints(t, w, persistent("key: desk")+step("wc -c <~/big")))
	assert.Empty(t, w.Leaks())
}

func TestAnIdleSandboxIsSnapshotted(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	status, err := w.Client().OpenSandbox(t.Context(), openJob(t, persistent("key: idle, idle_timeout: 1s")))
	require.NoError(t, err)
	exec(t, w.Client(), status.ID, "echo note >note")
	left := w.Await(status.ID, func(s events.Status) bool { return s.WaitingFor == events.ForCommand && s.Sandbox.Left.Size > 0 }).Sandbox.Left
	assert.Equal(t, "note\n", prints(t, w, "sandbox: {snapshot: "+left.ID+"}\n"+step("cat note")), "a copy need not wait for the sandbox")
}

func TestAStoppedSandboxNeedsItsSnapshot(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	id := harness.JSON[events.Status](w.Run("sandbox", "open", "--key=desk", "--json")).ID
	w.Run("sandbox", "exec", "desk", "--", "touch", "note").OK()
	w.Run("sandbox", "stop", "desk").OK()
	w.Run("snapshot", "rm", snapshots(w)[0].ID).OK()

	refused := w.Run("sandbox", "exec", "desk", "--", "ls")
	assert.NotZero(t, refused.Code)
	assert.Contains(t, refused.Stderr, "was deleted")
	assert.Equal(t, events.ReasonSnapshotMissing, w.Await(id, harness.Final).Reason)
	assert.Empty(t, snapshots(w), "the job's end does not bring it back")
	assert.Contains(t, w.Run("sandbox", "open", "--key=desk").Stderr, "triplane sandbox rm desk")
	w.Run("sandbox", "rm", "desk").OK()
	w.Run("sandbox", "open", "--key=desk").OK()
	assert.Empty(t, w.Run("sandbox", "exec", "desk", "--", "ls").OK())
}

func TestWhatWasSavedOutlivesALostExecutorAndACancel(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	server := w.Up()
	status, err := w.Client().OpenSandbox(t.Context(), openJob(t, persistent("key: desk")))
	require.NoError(t, err)
	exec(t, w.Client(), status.ID, "echo note >note")
	server.Restart()
	w.Run("cancel", status.ID).OK()
	assert.Equal(t, "note\n", prints(t, w, persistent("key: desk")+step("cat note")))
}
