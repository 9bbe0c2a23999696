package drives

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

const openStep = "steps: [{name: work, open: true}]\n"

func exec(w *harness.World, id, script string) string {
	return w.Run("sandbox", "exec", id, "--", "sh", "-ec", script).OK()
}

func TestAnOpenJobKeepsItsDriveWhileItIsStopped(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	executor := w.ServeAll()["executor"]
	create(w, "d")
	id := w.Submit(writes("d") + openStep)
	exec(w, id, "echo one >/data/f")
	w.Run("sandbox", "stop", id).OK()
	executor.Stop()
	executor.Restart()
	reader := w.Submit(reads("d") + step("cat /data/f"))
	w.Await(reader, waitsFor(events.ForLock))
	assert.Equal(t, "one\n", exec(w, id, "cat /data/f; echo two >>/data/f"))
	w.Run("sandbox", "close", id).OK()
	assert.Equal(t, events.Succeeded, w.Await(reader, harness.Final).State)
	assert.Equal(t, "one\ntwo\n", output(w, reader, "work"))

	shop(w)
	cached := "source: {dir: shop}\nsetup: [{run: cp lock ~/deps}]\nsetup_cache: {files: [lock]}\n" + openStep
	first := w.Submit(cached)
	assert.Equal(t, "v1\nmain\n", exec(w, first, "cat ~/deps main.c; echo poisoned >~/deps"))
	second := w.Submit(cached)
	assert.Equal(t, "v1\nmain\n", exec(w, second, "cat ~/deps main.c"))
	assert.Equal(t, []string{first}, origins(w.Await(second, harness.Started("work"))), "a result is there before its job has ended")
}

func TestADriveAndASnapshotKeepApart(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	create(w, "d")
	job := func(drives, script string) string {
		return plane("persistent: true, drives: ["+drives+"]") + "sandbox: {key: k}\n" + step(script)
	}
	const mount = "{name: d, path: /tmp/cache, mode: write}"
	succeeds(t, w, job("", "mkdir /tmp/cache; touch /tmp/cache/of-the-sandbox"))
	assert.Empty(t, prints(t, w, job(mount, "ls /tmp/cache; touch /tmp/cache/of-the-drive")))
	ends(t, w, w.Submit(job(mount, "touch /tmp/cache/of-a-failure; false")), events.Failed, events.ReasonStepFailed)
	assert.Equal(t, "of-the-sandbox\n", prints(t, w, job("", "ls /tmp/cache")))
	assert.Equal(t, "of-the-drive\n", prints(t, w, reads("d")+step("ls /data")))

	t.Log("a copy keeps what its drive hides, and is not made while the drive is another's")
	id := succeeds(t, w, job("", "true")).Sandbox.Left.ID
	holder := w.Submit(writes("d") + "steps: [{wait_for: go}]")
	w.Await(holder, waitsFor(events.ForSignal))
	copied := w.Submit(plane("persistent: true, drives: ["+mount+"]") + "sandbox: {key: copy, snapshot: " + id + "}\n" + step("touch /tmp/cache/later"))
	w.Await(copied, waitsFor(events.ForLock))
	assert.Empty(t, stored(t, w, "checkpoints/"+copied+"/*"))
	assert.NotEmpty(t, stored(t, w, "checkpoints/"+holder+"/*"))
	w.Run("cancel", holder).OK()
	ends(t, w, copied, events.Succeeded, "")
	assert.Equal(t, "of-the-sandbox\n", prints(t, w, plane("persistent: true")+"sandbox: {key: copy}\n"+step("ls /tmp/cache")))
}
