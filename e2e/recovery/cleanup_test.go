package recovery

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/pkg/events"
)

const oneAttempt = "agent_compute_contract: {control_plane: {max_attempts: 1}}\n"

func TestAHostThatNeverComesBackIsUnconfirmed(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	executor := w.ServeAll()["executor"]
	id := w.Submit(heldJob + oneAttempt)
	w.AwaitHold(1)
	executor.Kill()

	status := requireEnds(t, w, id, events.Failed, events.ReasonExecutorLost)
	e := w.Evidence(id)
	cleanup := e.Receipt.Cleanup
	assert.Equal(t, "unconfirmed", cleanup.Sandboxes)
	require.Len(t, cleanup.Unconfirmed, 1)
	assert.Contains(t, cleanup.Unconfirmed[0], e.Run.Attempts[0].Host)
	assert.Contains(t, status.Warnings, cleanup.Unconfirmed[0])
	assert.Contains(t, strings.Join(w.Leaks(), "\n"), "boxes/"+id, "something is indeed left")

	executor.Restart()
	assert.Empty(t, w.Leaks(), "a host that does come back sweeps, unasked")
}

// The job leaves a read-only folder, as Go's module cache does, and a process that has left its session.
func TestTheNextExecutorSweepsWhatACrashLeft(t *testing.T) {
	t.Parallel()
	harness.EachUser(t, func(t *testing.T, w *harness.World) {
		server := w.Up()
		id := w.Submit(`
steps:
  - run: for dir in ~/mod mod; do mkdir -p $dir/v1; echo code >$dir/v1/file; chmod -R a-w $dir; done
  - name: held
    run: setsid sleep 300 & ` + harness.Hold + `; stat -c %a ~/mod/v1 mod/v1
`)
		w.AwaitHold(1)
		server.Kill()
		require.Contains(t, strings.Join(w.Leaks(), "\n"), "boxes/"+id)
		server.Restart()
		w.Release()

		requireSucceeds(t, w, id)
		e := w.Evidence(id)
		assert.Equal(t, "555\n555\n", e.File("logs/held.stdout"))
		assert.Equal(t, allConfirmed, e.Receipt.Cleanup)
		assert.Empty(t, w.Leaks())
	})
}

func TestAWorkspaceIsKeptOnlyIfTheContractSaysSo(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	const job = "steps: [{run: echo in-the-workspace >a; echo at-home >~/b}]\nagent_compute_contract: {cleanup: {delete_ephemeral_workspace: "

	deleted := w.RunJob(job + "true}}").ID
	assert.Equal(t, allConfirmed, w.Evidence(deleted).Receipt.Cleanup)
	assert.Empty(t, w.Leaks())

	kept := w.RunJob(job + "false}}").ID
	receipt := w.Evidence(kept).Receipt
	assert.Equal(t, "kept", receipt.Cleanup.Workspace)
	assert.True(t, receipt.Cleanup.KeptUntil.After(receipt.FinishedAt))
	require.Len(t, receipt.Cleanup.Checkpoints, 1)
	layer, err := blob.Folder(filepath.Join(w.Data, "blobs", "default", "checkpoints", kept)).Read(receipt.Cleanup.Checkpoints[0].Digest)
	require.NoError(t, err)
	assert.Contains(t, string(layer), "in-the-workspace")
	assert.Contains(t, string(layer), "at-home")
	assert.Equal(t, []string{"file blobs/default/checkpoints/" + kept}, w.Leaks())
}

func TestNothingRunsWhereUserNamespacesAreNotAllowed(t *testing.T) {
	t.Parallel()
	w := harness.New(t, harness.Unprivileged)
	gid := os.Getgid()
	if w.UID != os.Getuid() {
		gid = harness.Nobody
	}
	marker := w.Path("ran")
	for _, command := range []string{"run -- touch " + marker, "up", "doctor"} {
		// Each user namespace has its own limit, and an ordinary user could not change the machine's.
		confined := w.Program("sh", "-ec", "echo 0 >/proc/sys/user/max_user_namespaces; exec triplane "+command)
		confined.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{HostID: w.UID, Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: gid, Size: 1}},
			Credential:  &syscall.Credential{NoSetGroups: true},
		}
		result := w.Launch(confined).Wait()
		assert.NotZero(t, result.Code, "%s", result)
		assert.Contains(t, result.Stdout+result.Stderr, "user.max_user_namespaces", "%s", result)
		w.Eventually("no background server is left", func() bool { return len(w.Background()) == 0 })
	}
	assert.NoFileExists(t, marker)
	assert.Empty(t, harness.JSON[[]events.Status](w.Run("list", "--json")))
}
