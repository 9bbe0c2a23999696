package pulls

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// awaitPull returns once a job has some of its image.
func awaitPull(t *testing.T, w *harness.World, id string) {
	t.Helper()
	w.Await(id, harness.Started("say"))
	ctx, cancel := context.WithTimeout(t.Context(), w.Patience)
	defer cancel()
	var last events.Pull
	_ = w.Client().Pulling(ctx, id, func(p events.Pull) {
		if last = p; p.Bytes > 0 {
			cancel()
		}
	})
	require.Positive(t, last.Bytes)
	require.Less(t, last.Bytes, last.TotalBytes)
}

func TestJobsShareOnePullAndShowIt(t *testing.T) {
	t.Parallel()
	r, w := newRegistry(t), harness.New(t, harness.Unprivileged)
	w.Up("--slots", "4")
	first := w.Submit(jobOn(r.image))
	awaitPull(t, w, first)
	run := w.Start("run", "--image", r.image, "--", "echo", "said")
	run.Await("pulling " + r.image)
	w.Run("cancel", first).OK()
	assert.Equal(t, events.Cancelled, w.Await(first, harness.Final).State)

	r.release()
	assert.Equal(t, "said\n", run.Wait().OK())
	for _, job := range harness.JSON[[]events.Status](w.Run("list", "--json")) {
		assert.NotContains(t, w.Run("logs", job.ID).Stderr, "pulling")
	}
	again := w.Run("run", "--image", r.image, "--", "echo", "again")
	assert.Equal(t, "again\n", again.OK())
	assert.NotContains(t, again.Stderr, "pulling")
	assert.EqualValues(t, 1, r.begun.Load())

	w.Run("image", "prune").OK()
	assert.Empty(t, trees(w))
	r.Delete(r.layer)
	gone := w.RunJob(jobOn(r.image))
	assert.Equal(t, events.ReasonImageUnavailable, gone.Reason, gone.Message)
	assert.Equal(t, 1, gone.Attempt, "trying again would not mend it")
	assert.Empty(t, w.Leaks())
}

func TestAPullThatIsCutShortLeavesNothing(t *testing.T) {
	t.Parallel()
	r, w := newRegistry(t), harness.New(t)
	server := w.Up()
	cancelled := w.Submit(jobOn(r.image))
	awaitPull(t, w, cancelled)
	w.Run("cancel", cancelled).OK()
	w.Eventually("the download is dropped, and its files", func() bool { return r.dropped.Load() == 1 && len(trees(w)) == 0 })

	pull := w.Start("image", "pull", r.image)
	w.Eventually("it begins again", func() bool { return r.begun.Load() == 2 })
	half := trees(w)
	require.Len(t, half, 1)
	pull.Kill()
	server.Kill()
	r.release()
	server.Restart()
	succeeds(t, w, w.Submit(jobOn(r.image)))
	assert.NoDirExists(t, half[0])
	assert.Len(t, trees(w), 1)
}

func TestAPullTakesNoneOfAStepsTime(t *testing.T) {
	t.Parallel()
	const limit = harness.Leeway
	r, w := newRegistry(t), harness.New(t)
	w.Up()
	id := w.Submit(fmt.Sprintf("image: %s\nsteps: [{name: say, run: [echo], timeout: %s}]\n", r.image, limit) +
		harness.Plane(fmt.Sprint("session_timeout_seconds: ", limit.Seconds())))
	awaitPull(t, w, id)
	time.AfterFunc(limit, r.release)
	succeeds(t, w, id)
}

func TestABackupHasImportsAndNoCache(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	server := w.Up()
	name := importEcho(t, w)
	succeeds(t, w, w.Submit(jobOn(name)))
	w.Run("backup", "saved").Exits(0)
	server.Stop()
	require.NoError(t, os.RemoveAll(w.Data))

	w.Run("restore", "saved").OK()
	assert.Empty(t, trees(w))
	assert.Equal(t, "said\n", w.Run("run", "--image", name, "--", "echo", "said").OK())
}
