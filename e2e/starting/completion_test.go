package starting

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
)

// offered returns the values for the last word, as the scripts of `triplane completion` ask for them.
func offered(w *harness.World, words ...string) (values []string) {
	for line := range strings.Lines(w.Run(append([]string{"__completeNoDesc"}, words...)...).OK()) {
		if !strings.HasPrefix(line, ":") {
			values = append(values, strings.TrimSpace(line))
		}
	}
	return values
}

func TestCompletionStartsNoServer(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	assert.Empty(t, offered(w, "status", "--data-dir", "elsewhere", ""))
	assert.Empty(t, w.Background())
	assert.NoDirExists(t, w.Path("elsewhere"))
}

func TestCompletionAsksTheServerThatRuns(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	done := w.RunJob(`
setup: [{name: deps, run: "true"}]
steps: [{name: work, run: "mkdir out; touch out/a.txt 'out/$(id)'"}]
checks: [{name: unit, run: "true"}]
artifacts: [out]
`).ID
	waiting := w.RunJob("steps: [{approval: why not}]").ID
	open := strings.TrimSpace(w.Run("sandbox", "open", "--key", "desk").OK())
	w.Run("sandbox", "exec", "desk", "--", "true").OK()
	w.AwaitListed(done)
	w.AwaitListed(waiting)
	w.AwaitListed(open)

	for line, want := range map[string][]string{
		"status ":                 {open, waiting, done},
		"diff " + done[:12]:       {done},
		"compare " + done + " ":   {open, waiting},
		"approve ":                {waiting},
		"cancel ":                 {open, waiting},
		"logs " + done + " ":      {"deps", "work", "unit"},
		"rerun " + done + " ":     {"unit"},
		"artifact " + done + " ":  {"out/a.txt"},
		"sandbox exec ":           {"desk", open},
		"sandbox attach desk ":    {"1"},
		"logs nosuchjob ":         nil,
		"status --tenant nobody ": nil,
	} {
		assert.ElementsMatch(t, want, offered(w, strings.Split(line, " ")...), line)
	}
}
