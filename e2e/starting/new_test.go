// Package starting tests a new user's first steps: `triplane new`, host sets, and what a shell completes.
package starting

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestMain(m *testing.M) { harness.Main(m) }

// follow runs `triplane new`, puts a command in the job's step, and then pastes the line that it was told to.
func follow(t *testing.T, w *harness.World, dir, work string) harness.Result {
	t.Helper()
	said := w.Run("new", dir, "--force").OK()
	next := regexp.MustCompile(`(?m)^  (triplane run .*)`).FindStringSubmatch(said)
	require.NotNil(t, next, said)
	if job := w.Read(dir + "/job.yaml"); work != "" {
		w.Write(dir+"/job.yaml", regexp.MustCompile(`echo "Put your command.*`).ReplaceAllLiteralString(job, work))
	}
	return w.Launch(w.Program("sh", "-c", next[1]+" --json")).Wait()
}

func TestANewJobRunsInAnyFolder(t *testing.T) {
	t.Parallel()
	for state, script := range map[string]string{
		"no git":    "true",
		"no commit": "git init -q",
		"dirty":     "git init -q; echo old >price; git add -A; git commit -qm first; echo 3 >price",
	} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			const dir = "Ann's shop #2"
			w := harness.New(t)
			w.Write(dir+"/Makefile", "test:\n\tgrep -x 3 price\n\ttouch litter\n")
			w.Write(dir+"/price", "3\n")
			w.Sh(dir, script)

			status := harness.JSON[events.Status](follow(t, w, dir, "").Exits(0))
			assert.Equal(t, dir, status.Name)
			assert.Equal(t, events.Succeeded, status.Checks[0].State)
			assert.Zero(t, status.Diff.Files)
			assert.Equal(t, events.ReasonCheckFailed, harness.JSON[events.Status](follow(t, w, dir, "echo 4 >price").Exits(1)).Reason)

			assert.Contains(t, w.Run("new", dir).Exits(2).Stderr, "give --force")
			assert.Contains(t, w.Read(dir+"/job.yaml"), "echo 4")
		})
	}
}

func TestANewJobInAGoPackageChecksItsModule(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Repo("shop", harness.Files{"go.mod": "module shop.test\n\ngo 1.24\n", "price/price.go": "package price\n\nconst Tax = rate\n"})
	status := harness.JSON[events.Status](follow(t, w, "shop/price", "echo 'const rate = 2' >>price.go").Exits(0))
	assert.Empty(t, status.Blocked)
	assert.Contains(t, w.Run("logs", status.ID, "test").OK(), "shop.test/price")
	assert.Contains(t, w.Run("diff", status.ID).OK(), "+++ b/price/price.go")
}

func TestANewJobFindsItsSchemaOffline(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	assert.NotContains(t, w.Run("new", "-o", "-").OK(), "$schema")
	assert.Empty(t, w.Sh(".", "ls -A"))

	w.Run("new").OK()
	first, _, _ := strings.Cut(w.Read("job.yaml"), "\n")
	assert.Equal(t, w.Run("schema", "job").OK(), w.Read(strings.TrimPrefix(first, "# yaml-language-server: $schema=")))
	assert.Contains(t, w.Run("run", "job.yaml").OK(), "Put your command here")
}

func TestAProgramThatTheSandboxDoesNotSeeIsExplained(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	assert.Contains(t, w.Run("run", "--", "triplane").Exits(127).Stderr, "the sandbox does not see "+w.Binary)
	assert.NotContains(t, w.Run("run", "--", "sh", "-c", "exit 127").Exits(127).Stderr, "does not see")
}

func TestAHostSetIsListedAllowedAndExplained(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	assert.Contains(t, w.Run("host-sets", "pypi").OK(), "\n  files.pythonhosted.org:443 (GET HEAD)\n")
	assert.Contains(t, w.Run("run", "--allow", "set:pip", "--", "true").Exits(2).Stderr, `did you mean "pypi"?`)

	ran := harness.JSON[events.Status](w.Run("run", "--allow", "set:pypi", "--json", "--", "true").Exits(0))
	opened := strings.TrimSpace(w.Run("sandbox", "open", "--allow", "set:pypi").OK())
	w.Run("sandbox", "close", opened).OK()
	for _, id := range []string{ran.ID, opened} {
		assert.Contains(t, w.Run("history", id, "--json").OK(), "files.pythonhosted.org")
	}

	w.Write("job.yaml", "steps: [{run: make}]\nagent_compute_contract: {execution_plane: {network: {allow: [set:pypi, a.test], deny: [set:crates]}}}")
	assert.Contains(t, w.Run("explain", "job.yaml").OK(),
		"Only set:pypi [pypi.org:443 (GET HEAD), files.pythonhosted.org:443 (GET HEAD)], a.test. Never set:crates [index.crates.io, static.crates.io].")
}
