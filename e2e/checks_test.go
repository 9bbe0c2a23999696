package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func TestChecksRunInACleanRoom(t *testing.T) {
	t.Parallel()
	harness.EachUser(t, func(t *testing.T, w *harness.World) {
		w.Repo("shop", shop)
		status := w.RunJob(`
source: {git: ./shop}
files: {look: {path: ` + w.Write("look", `find . /tmp /dev/shm -name 'by-*' | sort; cat /proc/[0-9]*/comm | grep -x sleep; true`) + `}}
setup:
  - run: mkdir build; touch build/by-setup ~/by-setup
steps:
  - run: |
      touch by-step build/by-step-artifact build/by-step-ignored .git/by-step ~/by-step /tmp/by-step
      mkfifo /tmp/ready
      setsid sh -c 'echo >/tmp/ready; sleep 300; touch by-background' &
      cat /tmp/ready
  - {name: next, run: sh "$TRIPLANE_FILES/look"}
checks:
  - run: touch by-check ~/by-check /dev/shm/by-check
  - {name: look, run: sh "$TRIPLANE_FILES/look"}
artifacts: [build/by-step-artifact]
`)
		requireSucceeded(t, status)
		evidence := w.Evidence(status.ID)
		clean := []string{"./build/by-setup", "/tmp/home/by-setup", "./by-step", "./build/by-step-artifact"}
		assert.ElementsMatch(t, clean, strings.Fields(evidence.File("logs/look.stdout")))
		assert.ElementsMatch(t, append(clean, "./build/by-step-ignored", "./.git/by-step", "/tmp/home/by-step", "/tmp/by-step"),
			strings.Fields(evidence.File("logs/next.stdout")), "a later step has all the files of an earlier one")
		assert.Equal(t, []events.Change{{Path: "by-step", Kind: "added"}}, evidence.Run.Diff.Changes)
	})
}

func TestOnlyARequiredCheckFailsTheJob(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	const job = "steps: [{run: 'true'}]\nchecks:\n  - {name: lint, run: exit 3, required: false}\n"

	passed := w.RunJob(job + "  - {name: unit, run: 'true'}")
	requireSucceeded(t, passed)
	assert.Equal(t, new(3), passed.Checks[0].ExitCode)
	evidence := w.Evidence(passed.ID)
	assert.Contains(t, evidence.Risks(), "optional_check_failed")
	assert.Equal(t, []receipt.Condition{{Name: contract.RequiredTestsPass, Holds: true}}, evidence.Receipt.Conditions)

	failed := w.RunJob(job + "  - {name: unit, run: 'false'}")
	requireEnded(t, failed, events.Failed, events.ReasonCheckFailed)
	assert.Equal(t, []receipt.Condition{{Name: contract.RequiredTestsPass}}, w.Evidence(failed.ID).Receipt.Conditions)
}

func TestScope(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Repo("shop", harness.Files{"src/a.go": "a\n", "src/a_test.go": "test\n", "README": "read me\n"})
	run := func(script string) events.Status {
		return w.RunJob(`
source: {git: ./shop}
scope: {max_files: 2}
agent_compute_contract:
  evidence_plane:
    promote_if: [diff_within_scope]
    scope: {paths: [src], exclude: ["**/*_test.go"], max_lines: 5}
steps:
  - run: ` + script)
	}
	requireSucceeded(t, run("echo b >>src/a.go"))
	var status events.Status
	for script, breach := range map[string]string{
		"echo more >>README":      "README",
		"git mv README src/":      "README",
		"rm src/a_test.go":        "a_test.go",
		"seq 6 >>src/a.go":        "max_lines",
		"touch src/b src/c src/d": "max_files",
	} {
		status = run(script)
		requireEnded(t, status, events.Failed, events.ReasonOutOfScope)
		assert.Contains(t, status.Message, breach)
	}
	evidence := w.Evidence(status.ID)
	assert.Equal(t, []receipt.Condition{{Name: contract.DiffWithinScope}}, evidence.Receipt.Conditions)
	assert.NotEmpty(t, evidence.File("patch.diff"), "a reviewer can still see it")
}

func TestAMissingRequiredItemFailsTheJob(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	const unreadableTrace = "steps: [{run: mkdir $TRIPLANE_TRACE}]\n"
	const required = "agent_compute_contract: {evidence_plane: {required: [redacted_tool_trace, git_diff]}}\n"
	requireSucceeded(t, w.RunJob(unreadableTrace))
	requireSucceeded(t, w.RunJob(required+"steps: [{run: 'true'}]"))

	status := w.RunJob(required + unreadableTrace)
	requireEnded(t, status, events.Failed, events.ReasonEvidenceIncomplete)
	assert.Contains(t, status.Message, "redacted_tool_trace")
	assert.Len(t, w.Evidence(status.ID).Run.Missing, 1)
}
