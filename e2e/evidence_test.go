package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

const fullJob = `
name: fix-price
input: {ticket: "77"}
identifiers: {model: small-1}
source: {git: ./shop}
setup:
  - {name: prepare, run: mkdir build}
steps:
  - name: fix
    run: echo 'echo 42' >price.sh; echo report >build/report; head -c 16M /dev/zero | tail -n 1 | cksum; echo note >&2
checks:
  - {name: unit, run: [./test.sh]}
artifacts: [build/report]
agent_compute_contract:
  job_type: price_fix
  evidence_plane:
    required: [input_manifest_hash, image_and_policy_version, redacted_tool_trace, git_diff, tests_with_exit_status, unresolved_risks]
    promote_if: [diff_within_scope, required_tests_pass]
    scope: {paths: [price.sh]}
`

func TestWhatTheEvidenceHolds(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	commit := w.Repo("shop", shop)
	status := w.RunJob(fullJob)
	requireSucceeded(t, status)
	e := w.Evidence(status.ID)
	blobOf := func(name string) events.Blob { return events.BlobOf([]byte(e.File(name))) }

	assert.Subset(t, slices.Collect(maps.Keys(gittest.Read(t, e.Dir))), []string{
		"run.dsse.json", "receipt.dsse.json", "patch.diff", "network.jsonl", "events.jsonl", "logs/fix.stdout", "logs/unit.stderr",
	})
	run := e.Run
	assert.Equal(t, events.Ref{Tenant: w.Tenant, ID: status.ID}, run.Job)
	assert.Equal(t, blobOf("inputs.json").Digest, run.InputManifestHash)
	assert.Equal(t, map[string]string{"ticket": "77"}, run.Inputs.Values)
	assert.Equal(t, &events.Base{Commit: commit, Tree: w.Sh("shop", "git rev-parse HEAD^{tree}")}, run.Inputs.Base)
	assert.Equal(t, "price_fix", run.Contract.JobType)
	assert.True(t, events.ValidDigest(run.ContractVersion))
	assert.Equal(t, w.PolicyVersion, run.PolicyVersion)
	assert.Equal(t, "host", run.Image)
	assert.Equal(t, map[string]string{"model": "small-1"}, run.Identifiers)
	assert.Equal(t, blobOf("patch.diff"), run.Diff.Patch)
	assert.Equal(t, events.DiffStat{Files: 1, Added: 1, Removed: 1}, run.Diff.DiffStat)
	assert.Equal(t, map[string]events.Blob{"build/report": blobOf("artifacts/build/report")}, run.Artifacts)
	assert.Subset(t, e.Risks(), []string{"shared_kernel", "unpinned_image"})
	assert.NotContains(t, e.Risks(), "diff_touches_tests")

	require.Len(t, run.Attempts, 1)
	assert.Equal(t, contract.Namespace, run.Attempts[0].Isolation)
	assert.NotEmpty(t, run.Attempts[0].ImageVersion)
	require.Len(t, run.Commands, 3)
	for i, name := range []string{"prepare", "fix", "unit"} {
		assert.Equal(t, name, run.Commands[i].Name)
		assert.Equal(t, new(0), run.Commands[i].ExitCode)
	}
	assert.Equal(t, []string{"./test.sh"}, run.Commands[2].Argv)
	assert.Positive(t, run.Usage.ElapsedMS)
	assert.Positive(t, run.Usage.CPUMS)
	assert.GreaterOrEqual(t, run.Usage.PeakMemoryBytes, int64(16<<20))

	assert.Equal(t, blobOf("run.dsse.json").Digest, e.Receipt.Run)
	assert.Equal(t, e.Receipt.Run, status.EvidenceDigest)
	assert.Equal(t, blobOf("receipt.dsse.json").Digest, status.ReceiptDigest)
	assert.ElementsMatch(t, []receipt.Condition{{Name: contract.DiffWithinScope, Holds: true}, {Name: contract.RequiredTestsPass, Holds: true}}, e.Receipt.Conditions)
	assert.Equal(t, events.Cleanup{Sandboxes: "confirmed", Grants: "confirmed", Workspace: "deleted"}, e.Receipt.Cleanup)
	assert.Equal(t, gittest.Read(t, e.Dir), gittest.Read(t, w.Evidence(status.ID).Dir), "each export is the same")
}

func TestWhatAJobSaysOfItself(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	status := w.RunJob(`
steps:
  - name: agent
    run: |
      echo '{"price": 42}' >"$TRIPLANE_OUTPUT"
      echo '{"tool": "edit", "self_reported": false}' >>"$TRIPLANE_TRACE"
      echo 'I guessed the currency' >>"$TRIPLANE_RISKS"
      mkdir -p .github/workflows; touch price_test.go .github/workflows/ci.yml
`)
	requireSucceeded(t, status)
	assert.JSONEq(t, `{"price": 42}`, string(status.Output))
	e := w.Evidence(status.ID)
	assert.JSONEq(t, `{"price": 42}`, string(e.Run.Output))
	assert.Contains(t, e.Run.Risks, events.Risk{Code: "reported_by_job", Message: "agent: I guessed the currency", SelfReported: true})
	assert.Subset(t, e.Risks(), []string{"diff_touches_tests", "diff_touches_ci"})

	trace := harness.Lines[receipt.TraceLine](e, "trace.jsonl")
	require.Len(t, trace, 2)
	assert.False(t, trace[0].SelfReported)
	assert.Equal(t, "agent", trace[0].Command.Name)
	assert.True(t, trace[1].SelfReported)
	assert.JSONEq(t, `{"tool": "edit", "self_reported": false}`, string(trace[1].Event))

	requireEnded(t, w.RunJob("steps: [{run: echo not JSON >$TRIPLANE_OUTPUT}]"), events.Failed, events.ReasonInvalidOutput)
}

func TestVerifyFailsOnAnyChange(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Repo("shop", shop)
	server := w.Up()
	e, other := w.Evidence(w.RunJob(fullJob).ID), w.Evidence(w.RunJob(shopFix).ID)
	server.Stop().Exits(0)
	require.NoError(t, os.RemoveAll(w.Data))

	failsNaming := func(name string) {
		t.Helper()
		assert.Contains(t, w.Run("verify", e.Dir, "--key", e.Key).Exits(1).Stderr, name)
	}
	for name, content := range gittest.Read(t, e.Dir) {
		path := filepath.Join(e.Dir, name)
		w.Write(path, content+" ")
		failsNaming(name)
		require.NoError(t, os.Remove(path))
		failsNaming(name)
		w.Write(path, content)
	}
	for _, name := range []string{"notes.txt", "logs/.hidden", "artifacts/build/deeper/more"} {
		path := w.Write(filepath.Join(e.Dir, name), "")
		failsNaming(name)
		require.NoError(t, os.Remove(path))
	}
	genuine := e.File(receipt.ReceiptFile)
	w.Write(filepath.Join(e.Dir, receipt.ReceiptFile), other.File(receipt.ReceiptFile))
	failsNaming(receipt.ReceiptFile)
	w.Write(filepath.Join(e.Dir, receipt.ReceiptFile), genuine)

	w.Write("stranger.pub", harness.New(t).Run("key").OK())
	assert.Contains(t, w.Run("verify", e.Dir, "--key", "stranger.pub").Exits(1).Stderr, "signature")
	w.Run("verify", e.Dir, "--key", e.Key).OK()
	assert.NoDirExists(t, w.Data, "verify starts no server")
}
