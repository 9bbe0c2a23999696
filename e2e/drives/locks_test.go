package drives

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestADriveHasOneWriterOrManyReaders(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	create(w, "d")
	submit := func(contract, script string, until events.WaitKind) string {
		id := w.Submit(contract + "steps: [{wait_for: go}, {name: work, run: '" + script + "'}]")
		w.Await(id, waitsFor(until))
		return id
	}
	finish := func(id string) {
		w.Run("signal", id, "go").OK()
		w.Await(id, harness.Final)
	}
	first, second := submit(reads("d"), "ls /data", events.ForSignal), submit(reads("d"), "ls /data", events.ForSignal)
	quitter := submit(writes("d"), "touch /data/quitter", events.ForLock)
	writer := submit(writes("d"), "touch /data/written", events.ForLock)
	late := submit(reads("d"), "ls /data", events.ForLock)
	assert.Equal(t, []string{first, second}, drive(t, w, "d").Readers, "a reader does not pass a writer that waits")
	w.AwaitListed(late)
	assert.Contains(t, w.Run("list", "--waiting-for", "lock").OK(), late)
	assert.Contains(t, w.Run("status", writer).OK(), "the job "+first+" is ahead for the drive d")
	assert.Contains(t, refused(t, events.Conflict, w.Run("drive", "rm", "d", "--json")), first)

	w.Run("cancel", quitter).OK()
	finish(first)
	w.Run("cancel", second).OK()
	w.Await(writer, waitsFor(events.ForSignal))
	assert.Equal(t, writer, drive(t, w, "d").Writer)
	finish(writer)
	finish(late)
	assert.Empty(t, output(w, first, "work"))
	assert.Equal(t, "written\n", output(w, late, "work"))
	w.Await(quitter, harness.Final)
	w.Run("drive", "rm", "d").OK()
}

// Half of the jobs name the two drives in the other order, as jobs that deadlock would.
func TestRacingWritersLoseNoUpdate(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.ServeAll()
	w.Serve("scheduler")
	var creators, submitters []*harness.Process
	for _, name := range []string{"a", "a", "a", "b"} {
		creators = append(creators, w.Start("drive", "create", name, "--size=1MiB", "--json"))
	}
	ids := map[string]bool{}
	for _, p := range creators {
		ids[harness.JSON[events.Drive](p.Wait().Exits(0)).ID] = true
	}
	assert.Len(t, ids, 2)

	const jobs = 8
	mounts := []string{"{name: a, path: /a, mode: write}", "{name: b, path: /b, mode: write}"}
	for i := range jobs {
		job := plane("drives: ["+mounts[i%2]+", "+mounts[1-i%2]+"]") + step("echo $TRIPLANE_JOB | tee -a /a/log >>/b/log")
		submitters = append(submitters, w.Start("submit", w.Write(fmt.Sprint(i, ".yaml"), job), "--json"))
	}
	var submitted []string
	for _, p := range submitters {
		id := harness.JSON[events.Status](p.Wait().Exits(0)).ID
		submitted = append(submitted, id)
		assert.Equal(t, events.Succeeded, w.Await(id, harness.Final).State)
	}
	log := prints(t, w, plane("drives: [{name: a, path: /a}, {name: b, path: /b}]")+step("cmp /a/log /b/log; cat /a/log"))
	assert.ElementsMatch(t, submitted, strings.Fields(log))
	assert.Equal(t, jobs, drive(t, w, "a").Version)
}

func TestAWriterKeepsItsDriveAcrossCrashes(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	servers := w.ServeAll()
	create(w, "d")
	id := w.Submit(writes("d") + "steps:\n  - run: echo first >>/data/log\n  - run: echo held >>/data/log; " + harness.Hold)
	w.AwaitHold(1)
	next := w.Submit(writes("d") + step("cat /data/log"))
	w.Await(next, waitsFor(events.ForLock))
	servers["executor"].Kill()
	servers["scheduler"].Kill()
	w.Eventually("the guest is gone", func() bool { return !strings.Contains(fmt.Sprint(w.Running()), `"900"`) })
	servers["scheduler"].Restart()
	servers["executor"].Restart()
	w.KeepReleasing()

	assert.Equal(t, 2, w.Await(id, harness.Final).Attempt)
	assert.Equal(t, events.Succeeded, w.Await(next, harness.Final).State)
	assert.Equal(t, "first\nheld\n", output(w, next, "work"), "the lost try left nothing")
	assert.Empty(t, w.Leaks())
}
