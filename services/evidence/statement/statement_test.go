package statement

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func submitted(t *testing.T, text string, later ...*events.Entry) job.Job {
	t.Helper()
	doc, err := contract.Parse("job.yaml", []byte(text))
	require.NoError(t, err)
	spec, err := contract.Resolve(doc.Job, nil)
	require.NoError(t, err)
	j := job.Job{}.With(&events.Entry{Request: &events.Request{Submit: &events.Submission{Job: spec}}})
	for _, e := range later {
		j = j.With(e)
	}
	return j
}

func TestTestsAndCIFilesAreRecognised(t *testing.T) {
	for _, path := range []string{"a/b_test.go", "test_x.py", "tests/x.py", "x.spec.ts", "src/PriceTest.java", "test.sh", "a/__tests__/b.js", "conftest.py"} {
		require.True(t, isTest(path), path)
	}
	for _, path := range []string{"", "latest.go", "contest/x.py", "attestation.go", "special.txt", "Latest.java"} {
		require.False(t, isTest(path), path)
	}
	require.True(t, isCI(".github/workflows/ci.yml"))
	require.True(t, isCI("deploy/Jenkinsfile"))
	require.False(t, isCI("docs/ci/notes.md"))
}

func TestNoneHappenedCountsButUnobservedDoesNot(t *testing.T) {
	const text = `
steps: [{name: work, run: 'true'}]
checks: [{name: unit, run: 'true'}]
agent_compute_contract: {evidence_plane: {required: [git_diff, tests_with_exit_status, denied_network_attempts, redacted_tool_trace]}}`
	step := &events.Entry{Run: &events.Run{Stage: events.StageStep, Name: "work", ExitCode: new(0)}}
	noChange := &events.Entry{Result: &events.Result{Patch: events.BlobOf(nil)}}
	failedCheck := &events.Entry{Run: &events.Run{Stage: events.StageCheck, Name: "unit", ExitCode: new(1)}}
	require.Empty(t, missing(submitted(t, text, step, noChange, failedCheck), Found{}))

	unread := &events.Entry{Run: &events.Run{Stage: events.StageStep, Name: "work", TraceUnread: "too large"}}
	require.Equal(t, []string{
		"network.jsonl, which is gone or damaged",
		"git_diff: there is no patch",
		"tests_with_exit_status: the check unit has no exit status",
		"redacted_tool_trace: the events of work could not be read",
	}, missing(submitted(t, text, step, noChange, unread), Found{Lost: []string{"network.jsonl"}}))
}

func TestEachAttemptAnswersForItsOwnSandbox(t *testing.T) {
	const text = `
steps: [{run: 'true'}]
agent_compute_contract: {evidence_plane: {required: [image_and_policy_version]}}`
	image := &events.Image{Reference: "registry.test/tools:1", Digest: events.BlobOf(nil).Digest}
	sealed := func(attempts ...events.Attempt) receipt.Run {
		j := submitted(t, text)
		j.Submission.Image = image
		for i, a := range attempts {
			a.Epoch = i + 1
			j = j.With(&events.Entry{Attempt: &a}).With(&events.Entry{Release: &events.Release{Epoch: a.Epoch}})
		}
		return Run(j, Found{})
	}
	native := events.Attempt{Driver: "native", Isolation: contract.Namespace, ImageVersion: image.Digest}
	vm := events.Attempt{Driver: "microvm", Isolation: contract.MicroVM, ImageVersion: image.Digest, Caveats: []string{"it is emulated"}}

	run := sealed(vm, vm)
	require.Equal(t, []string{image.Reference, image.Digest}, []string{run.ImageReference, run.ImageDigest})
	require.Equal(t, []events.Risk{{Code: "driver_caveat", Message: "microvm: it is emulated"}}, run.Risks)
	require.Empty(t, run.Missing)

	require.Equal(t, []events.Risk{
		{Code: "shared_kernel", Message: "in epoch 1, 3: the sandbox shared the host's kernel, which is no boundary against a determined attacker"},
		{Code: "driver_caveat", Message: "in epoch 2: microvm: it is emulated"},
	}, sealed(native, vm, native).Risks)

	run = sealed(events.Attempt{Isolation: contract.GVisor, ImageVersion: "Debian 12"}, vm)
	require.Equal(t, "unpinned_image", run.Risks[0].Code)
	require.Equal(t, []string{"image_and_policy_version: the attempt of epoch 1 did not run " + image.Digest}, run.Missing)
}
