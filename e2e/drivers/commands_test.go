package drivers

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestCommandsBindAStepAndItsChildren(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	id := w.Submit(plane("commands: [cat, env]") + `
steps:
  - name: script
    run: |
      echo listed | cat
      id || echo "child $?"
      env id || echo "grandchild $?"
      env cat /dev/null && echo "listed grandchild"
  - {name: direct, run: [id]}
`)
	status := requireEnds(t, w, id, events.Failed, events.ReasonStepFailed)
	assert.Equal(t, new(126), status.Steps[1].ExitCode)
	e := w.Evidence(id)
	assert.Equal(t, "listed\nchild 126\ngrandchild 126\nlisted grandchild\n", e.File("logs/script.stdout"))
	assert.Contains(t, e.File("logs/direct.stderr"), "commands")
}
