package e2e

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestSubmitWaitStatusAndList(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("held.yaml", "name: patient"+heldJob)
	held := strings.TrimSpace(w.Run("submit", "held.yaml").OK())
	failed := w.Submit("steps: [{run: 'false'}]")
	requireEnded(t, statusOf(w.Run("wait", failed, "--json").Exits(1)), events.Failed, events.ReasonStepFailed)

	w.AwaitHold(1)
	assert.Contains(t, w.Run("status", held).OK(), "(patient): running")
	w.AwaitListed(failed)
	w.AwaitListed(held)
	running := harness.JSON[[]events.Status](w.Run("list", "--state", "running", "--json"))
	require.Len(t, running, 1)
	assert.Equal(t, held, running[0].ID)

	wait := w.Start("wait", held)
	w.Release()
	assert.Contains(t, wait.Wait().OK(), "succeeded")
	// The server may exit from here on, and only a command starts the next.
	w.Eventually("the list has the job's end", func() bool { return strings.Contains(w.Run("list", "--state", "succeeded").OK(), held) })
	assert.Regexp(t, `^ID .*\n`+held+` +patient +succeeded .*\n`+failed+` .* step_failed .*\n$`, w.Run("list").OK())

	for _, command := range []string{"status", "wait", "logs", "cancel", "diff", "apply", "artifact"} {
		assert.Contains(t, w.Run(command, "nosuchjob").Exits(2).Stderr, "nosuchjob")
	}
}

func TestTheSameKeyGivesTheSameJob(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	job := "idempotency_key: " + events.NewID() + "\nsteps: [{run: 'true'}]"
	first := w.Submit(job)
	assert.Equal(t, first, w.Submit(job))

	w.Write("other.yaml", job+"\nname: other")
	refusal := harness.JSON[struct{ Error events.Error }](w.Run("submit", "other.yaml", "--json").Exits(2))
	assert.Equal(t, events.Conflict, refusal.Error.Code)
}

func TestArtifacts(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	status := w.RunJob(`
steps:
  - run: mkdir -p report/deep; printf 'a\000b' >report/deep/data.bin; touch other; ln -s /etc/passwd report/link
artifacts: ["report/**"]
`)
	requireSucceeded(t, status)
	assert.Equal(t, map[string]events.Blob{"report/deep/data.bin": events.BlobOf([]byte("a\x00b"))},
		harness.JSON[map[string]events.Blob](w.Run("artifact", status.ID, "--json")))
	assert.Equal(t, "a\x00b", w.Run("artifact", status.ID, "report/deep/data.bin").OK())
	w.Run("artifact", status.ID, "other").Exits(2)
	w.Run("artifact", status.ID, "report/link").Exits(2)
}

func TestVersionAndDoctorStartNoServer(t *testing.T) {
	t.Parallel()
	harness.EachUser(t, func(t *testing.T, w *harness.World) {
		assert.Contains(t, w.Run("version").OK(), runtime.GOOS+"/"+runtime.GOARCH)
		w.Configure("images: {registries: {registry.test: {ca_file: absent.pem}}}")
		assert.Regexp(t, `(?s)warning +registry +registry.test: .*absent.pem.*ok +sandbox +native`, w.Run("doctor").OK())
		w.Configure("contracts: ./absent")
		assert.Regexp(t, `failed +config .*absent`, w.Run("doctor").Exits(1).Stdout)
		assert.Empty(t, w.Running())
	})
}
