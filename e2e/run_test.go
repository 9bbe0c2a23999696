package e2e

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestRunPassesBytesThroughUnchanged(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	const script = `printf 'a\000\377\r\n\033[31mno newline'; printf '\376err\r' >&2`
	const stdout, stderr = "a\x00\xff\r\n\x1b[31mno newline", "\xfeerr\r"

	command := w.Run("run", "--", "sh", "-c", script)
	assert.Equal(t, stdout, command.OK())
	assert.Equal(t, stderr, withoutWarnings(command.Stderr))

	w.Write("job.yaml", "name: bytes\nsteps:\n  - name: raw\n    run: |\n      "+script)
	job := w.Run("run", "job.yaml")
	assert.Equal(t, stdout, job.OK())
	assert.Contains(t, job.Stderr, stderr)

	id := harness.JSON[[]events.Status](w.Run("list", "--name", "bytes", "--json"))[0].ID
	evidence := w.Evidence(id)
	assert.Equal(t, stdout, evidence.File("logs/raw.stdout"))
	assert.Equal(t, stderr, evidence.File("logs/raw.stderr"))
	assert.Equal(t, stdout, w.Run("logs", id).OK())
}

// withoutWarnings drops what a machine without cgroup delegation adds to stderr.
func withoutWarnings(stderr string) string {
	for strings.HasPrefix(stderr, "triplane: no limit on") {
		_, stderr, _ = strings.Cut(stderr, "\n")
	}
	return stderr
}

func TestRunExitCodes(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	w.Write("passes.yaml", "steps: [{run: 'true'}]")
	w.Write("fails.yaml", "steps: [{run: exit 7}]")
	w.Write("slow.yaml", "steps: [{run: sleep 300, timeout: 100ms}]")
	w.Write("invalid.yaml", "steps: [{rn: 'true'}]")
	for _, c := range []struct {
		args []string
		code int
		says string
	}{
		{[]string{"passes.yaml"}, 0, ": succeeded"},
		{[]string{"fails.yaml"}, 1, "exited with 7"},
		{[]string{"slow.yaml"}, 1, "timed_out"},
		{[]string{"invalid.yaml"}, 2, "invalid.yaml:1"},
		{[]string{"absent.yaml"}, 2, "absent.yaml"},
		{[]string{"passes.yaml", "--dir", "."}, 2, "--dir"},
		{[]string{"--", "true"}, 0, ""},
		{[]string{"--", "false"}, 1, ""},
		{[]string{"--", "sh", "-c", "exit 42"}, 42, ""},
		{[]string{"--", "no-such-program"}, 127, "no-such-program"},
		{[]string{"--timeout", "100ms", "--", "sleep", "300"}, 124, "timeout"},
		{[]string{"--setup", "exit 3", "--", "true"}, 125, "setup_failed"},
		{[]string{"--env", "NO_VALUE", "--", "true"}, 2, "NAME=VALUE"},
		{[]string{"--no-such-flag", "--", "true"}, 2, "--no-such-flag"},
		{[]string{"--server=", "--data-dir", "passes.yaml", "--", "true"}, 125, "data directory"},
	} {
		result := w.Run(append([]string{"run"}, c.args...)...)
		assert.Equal(t, c.code, result.Code, "%s", result)
		assert.Contains(t, result.Stderr, c.says, "%s", result)
	}
}

func TestRunPrintsOneJSONDocument(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("job.yaml", "labels: {team: shop}\nsteps: [{name: noisy, run: echo noise}]\nchecks: [{name: unit, run: exit 4}]")

	job := w.Run("run", "job.yaml", "--json").Exits(1)
	status := statusOf(job)
	requireEnded(t, status, events.Failed, events.ReasonCheckFailed)
	assert.Equal(t, new(0), status.Steps[0].ExitCode)
	assert.Equal(t, new(4), status.Checks[0].ExitCode)
	assert.Equal(t, "shop", status.Labels["team"])
	assert.Contains(t, job.Stderr, "noise\n")
	fields := harness.JSON[map[string]json.RawMessage](job)
	for _, field := range strings.Fields("id state reason waiting_for attempt region driver labels output evidence_digest steps checks") {
		assert.Contains(t, fields, field)
	}

	requireSucceeded(t, statusOf(w.Run("run", "--json", "--", "echo", "noise").Exits(0)))
	refusal := harness.JSON[struct{ Error events.Error }](w.Run("run", "absent.yaml", "--json").Exits(2))
	assert.Equal(t, events.Invalid, refusal.Error.Code)
}

func TestRunFlags(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Repo(".", harness.Files{".gitignore": "*.local\n"})
	w.Write("wanted.local", "included\n")
	w.Write("unwanted.local", "")
	const hostile = `$(touch pasted); "x"`

	result := w.Run("run", "--dir", ".", "--include", "wanted.*", "--setup", "echo preparing; echo prepared >tool",
		"--env", "COLOUR=a=b", "--input", "note="+hostile,
		"--", "sh", "-c", `cat tool wanted.local; ls; echo "$COLOUR $INPUT_NOTE"`)
	assert.Equal(t, "prepared\nincluded\ntool\nwanted.local\na=b "+hostile+"\n", result.OK())
	assert.Equal(t, "preparing\n", withoutWarnings(result.Stderr), "setup is neither in stdout nor in the diff")

	w.Write("job.yaml", `{input: {a: file, b: file}, steps: [{run: echo $INPUT_A $INPUT_B}]}`)
	assert.Equal(t, "file flag\n", w.Run("run", "job.yaml", "--input", "b=flag").OK())
}

func TestRunInACheckoutWithUncommittedEdits(t *testing.T) {
	t.Parallel()
	harness.EachUser(t, func(t *testing.T, w *harness.World) {
		w.Repo(".", harness.Files{"old/a.txt": "a\n", "old/deep/b.txt": "b\n", "staged.txt": "1\n", "edited.txt": "1\n", "gone.txt": "1\n"})
		w.Sh(".", "echo 2 >>staged.txt; git add staged.txt; echo 2 >>edited.txt; echo 2 >>old/a.txt; rm gone.txt; echo new >untracked.txt")
		before, changes := gittest.Read(t, w.Dir), w.Sh(".", "git status --short --branch")

		run := w.Run("run", "--dir", ".", "--", "sh", "-ec", "git status --short --branch; git mv old new; echo 3 >>edited.txt")
		assert.Equal(t, changes+"\n", run.OK())
		assert.Equal(t, before, gittest.Read(t, w.Dir), "the checkout changes only by apply")

		hint := regexp.MustCompile("`(triplane apply \\w+)`").FindStringSubmatch(run.Stderr)
		require.NotNil(t, hint, run.Stderr)
		w.Sh(".", hint[1])
		after := harness.Files{
			"new/a.txt": "a\n2\n", "new/deep/b.txt": "b\n", "staged.txt": "1\n2\n", "edited.txt": "1\n2\n3\n", "untracked.txt": "new\n",
		}
		assert.Equal(t, after, gittest.Read(t, w.Dir))

		w.Run(strings.Fields(hint[1])[1:]...).Exits(1)
		assert.Equal(t, after, gittest.Read(t, w.Dir), "a patch that no longer applies changes nothing")
	})
}
