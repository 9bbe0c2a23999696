package e2e

import (
	"encoding/base64"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// These are the ways in which something could go wrong and still look right.

func TestNoIncludeBringsADataDirectoryIntoASource(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("project/mine.key", "mine")
	w.Write("project/shared/notes", "mine too")
	for _, data := range []string{"project/new", "project/shared"} {
		found := w.Run("run", "--data-dir", data, "--dir", "project", "--include", "**", "--", "find", ".", "-name", "*.key", "-o", "-name", "notes").OK()
		assert.ElementsMatch(t, []string{"./mine.key", "./shared/notes"}, strings.Fields(found))
	}
	assert.Contains(t, w.Run("run", "--dir", "project/shared/keys", "--", "true").Exits(2).Stderr, "data directory")
	assert.Contains(t, w.Run("run", "--dir", "", "--", "true").Exits(2).Stderr, "--dir is empty")
}

func TestADamagedFileIsRefusedByName(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	id := w.RunJob("steps: [{name: say, run: echo the truth}]").ID
	stored := filepath.Join(w.Data, "evidence", "default", id, strings.TrimPrefix(events.BlobOf([]byte("the truth\n")).Digest, "sha256:"))
	require.NoError(t, os.Chmod(stored, 0o600))
	require.NoError(t, os.WriteFile(stored, []byte("the trick\n"), 0o600))

	logs := w.Run("logs", id).Exits(1)
	assert.Empty(t, logs.Stdout)
	assert.Contains(t, logs.Stderr, "say.stdout is gone, or no longer matches")
	assert.Contains(t, w.Run("evidence", "export", id, "bundle").Exits(1).Stderr, "logs/say.stdout")
	assert.NoDirExists(t, w.Path("bundle"))
}

func TestACommandWhoseOutputWasCutDoesNotSucceed(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	cut := w.Run("run", "--log-size", "1KiB", "--", "head", "-c", "1025", "/dev/zero").Exits(125)
	assert.Contains(t, cut.Stderr, "1 bytes of the output of command were over log_size")
	assert.Len(t, w.Run("run", "--log-size", "1KiB", "--", "head", "-c", "1024", "/dev/zero").OK(), 1024)
}

func TestALimitThatACommandShruggedOffIsARisk(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	status := w.RunJob(`
steps: [{name: fill, run: 'head -c 8M /dev/zero > /tmp/big; true'}]
agent_compute_contract: {execution_plane: {resources: {disk: 4MiB}}}`)
	assert.Equal(t, events.Succeeded, status.State)
	assert.Contains(t, status.Warnings, "fill succeeded, but ran into its limit on disk, so a part of it may not have")
	assert.Contains(t, w.Evidence(status.ID).Risks(), "limit_reached")
}

func TestJSONKeepsBytesThatAreNotUTF8(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	id := w.RunJob(`steps: [{run: 'printf "caf\351\n" | tee menu'}]`).ID
	logs := harness.JSON[map[string]string](w.Run("logs", "--json", id))
	assert.Equal(t, map[string]string{"stdout_base64": base64.StdEncoding.EncodeToString([]byte("caf\xe9\n")), "stderr": ""}, logs)
	diff := harness.JSON[map[string]string](w.Run("diff", "--json", id))
	patch, err := base64.StdEncoding.DecodeString(diff["patch_base64"])
	require.NoError(t, err)
	assert.Equal(t, diff["digest"], events.BlobOf(patch).Digest)
}

func TestTheBackgroundServerKeepsNothingThatItsStarterHadOpen(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("job.yaml", "steps: [{sleep: 1h}]")
	lock, err := os.Create(w.Path("lock"))
	require.NoError(t, err)
	require.NoError(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	submit := w.Command("submit", "job.yaml")
	submit.ExtraFiles = []*os.File{nil, nil, lock}
	w.Launch(submit).Wait().OK()
	require.NoError(t, lock.Close())

	lock, err = os.Open(w.Path("lock"))
	require.NoError(t, err)
	defer lock.Close()
	w.Eventually("the lock is free", func() bool { return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil })
	assert.Len(t, w.Background(), 1)
}

func TestClosingTheTerminalCancelsTheJob(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	// If the tests run under nohup, a child would inherit that. A signal that is caught is not inherited.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	run := w.Start("run", "--", "sh", "-c", "echo started; sleep 300")
	run.Await("started")
	run.HangUp().Exits(130)
}

func TestAConflictSaysWhatDiffers(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.RunJob("{idempotency_key: k, env: {A: 1}, steps: [{sleep: 0s}]}")
	w.Write("other.yaml", "{idempotency_key: k, name: other, env: {A: 2}, steps: [{sleep: 0s}]}")
	assert.Contains(t, w.Run("submit", "other.yaml").Exits(2).Stderr, "differs from this one in: env, name")
}
