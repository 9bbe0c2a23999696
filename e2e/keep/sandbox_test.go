package keep

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

const hooks = "on_create: [{name: created, run: echo created >>log}], on_resume: [{name: resumed, run: echo resumed >>log}]"

func TestASandboxIsCreatedOnceAndResumedAfter(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	job := persistent("key: shop, "+hooks) + step("echo step >>log; echo x >>~/home; cat log ~/home")
	first := succeeds(t, w, job)
	assert.Equal(t, "created\nstep\nx\n", printed(w, first))
	second := succeeds(t, w, job)
	assert.Equal(t, "created\nstep\nresumed\nstep\nx\nx\n", printed(w, second))
	assert.Equal(t, []events.State{events.Succeeded, events.Skipped, events.Skipped, events.Succeeded},
		[]events.State{first.Setup[0].State, first.Setup[1].State, second.Setup[0].State, second.Setup[1].State})

	t.Log("the evidence names both ends")
	e := w.Evidence(second.ID)
	assert.True(t, e.Run.Sandbox.Resumed)
	assert.Equal(t, first.Sandbox.Left.ID, e.Run.Sandbox.StartedFrom.ID)
	assert.Equal(t, first.Sandbox.Left.Digest, e.Run.Inputs.Snapshot)
	assert.Equal(t, snapshots(w, "shop")[0].ID, e.Run.Sandbox.Left.ID)
	assert.Equal(t, first.Sandbox.Left.ID, e.Run.Sandbox.Left.Parent)
	assert.Contains(t, e.Risks(), "inherited_files")
	assert.Contains(t, w.Run("status", second.ID).OK(), "snapshot  "+e.Run.Sandbox.Left.ID)

	t.Log("a failed step's files are kept too, and a namespace stands in for the key")
	assert.Equal(t, events.ReasonStepFailed, run(w, persistent("key: shop")+step("echo failed >>~/home; exit 1")).Reason)
	assert.Equal(t, "x\nx\nfailed\n", prints(t, w, "namespace: shop\n"+persistent("")+step("cat ~/home")))
	assert.Empty(t, prints(t, w, "namespace: shop\n"+persistent("key: other")+step("ls")))

	t.Log("on_create runs again only if it did not finish")
	creating := func(script string) string {
		return persistent("key: slow, on_create: [{run: 'echo try >>log; "+script+"'}]") + step("cat log")
	}
	assert.Equal(t, events.ReasonSetupFailed, run(w, creating("exit 1")).Reason)
	assert.Empty(t, snapshots(w, "slow"))
	assert.Equal(t, "try\n", prints(t, w, creating("true")))
	assert.Equal(t, "try\n", prints(t, w, creating("exit 1")))

	t.Log("a removed sandbox starts afresh")
	_, err := w.Client().RemoveSandbox(t.Context(), "shop")
	require.NoError(t, err)
	assert.Empty(t, snapshots(w, "shop"))
	assert.Equal(t, "created\nstep\nx\n", prints(t, w, job))
	assert.Empty(t, w.Leaks())
}

func TestASandboxHasOneWriterAtATime(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	api, counting := w.Client(), persistent("key: one, "+hooks)+step("echo counted >>log; grep -c counted log")
	holder := w.Submit(persistent("key: one, "+hooks) + "steps: [{run: echo kept >>log}, {run: 'echo dropped >>log; " + harness.Hold + "'}]")
	w.AwaitHold(1)
	var racers []string
	for range 11 { // more than a snapshot has layers
		racers = append(racers, w.Submit(counting))
	}
	waiting := w.Await(racers[0], func(s events.Status) bool { return s.WaitingFor == events.ForLock })
	assert.Equal(t, "waiting: the job "+holder+" has the sandbox one", string(waiting.State)+": "+waiting.Message)
	_, err := api.RemoveSandbox(t.Context(), "one")
	require.ErrorContains(t, err, "close or cancel it first")
	w.Run("cancel", racers[0]).OK()
	assert.Zero(t, w.Await(racers[0], harness.Final).Attempt)
	sandbox, err := api.Sandbox(t.Context(), "one")
	require.NoError(t, err)
	assert.Equal(t, holder, sandbox.Job)

	w.Run("cancel", holder).OK()
	var counts []string
	for _, id := range racers[1:] {
		counts = append(counts, strings.TrimSpace(printed(w, w.Await(id, harness.Final))))
	}
	assert.ElementsMatch(t, strings.Fields("1 2 3 4 5 6 7 8 9 10"), counts)
	assert.Equal(t, "created\nkept\n"+strings.Repeat("resumed\ncounted\n", 10), prints(t, w, persistent("key: one")+step("cat log")))
}

func TestARacingCreationHappensOnce(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	w.Write("job.yaml", persistent("key: new, "+hooks)+step("true"))
	var racers []*harness.Process
	for range 4 {
		racers = append(racers, w.Start("run", "job.yaml"))
	}
	for _, racer := range racers {
		racer.Wait().OK()
	}
	assert.Equal(t, "created\nresumed\nresumed\nresumed\n", prints(t, w, persistent("key: new")+step("cat log")))
}

func TestASandboxOutlivesItsProcessesAndABackup(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	services := w.ServeAll()
	succeeds(t, w, persistent("key: shop, "+hooks)+step("echo first >>log"))
	id := w.Submit(persistent("key: shop, "+hooks) + step("echo second >>log; "+harness.Hold+"; cat log"))
	w.AwaitHold(1)
	services["executor"].Restart()
	services["scheduler"].Restart()
	w.Await(id, func(s events.Status) bool { return s.Steps[0].Tries == 2 })
	w.Release()
	const all = "created\nfirst\nresumed\nsecond\n"
	assert.Equal(t, all, printed(w, w.Await(id, harness.Final)))

	w.Run("backup", "copy").OK()
	restored := harness.New(t)
	restored.Run("restore", w.Path("copy")).OK()
	restored.Up()
	assert.Equal(t, all, prints(t, restored, persistent("key: shop")+step("cat log")))
}

func TestALifetimeEndsTheJobAndTheSandbox(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	ended := run(w, persistent("key: brief, max_lifetime: 3s")+"steps: [{run: touch made}, {run: '"+harness.Hold+"'}]")
	assert.Equal(t, "timed_out sandbox_expired", string(ended.State)+" "+string(ended.Reason))

	succeeds(t, w, persistent("key: old, max_lifetime: 1h")+step("true"))
	sandbox, err := w.Client().Sandbox(t.Context(), "old")
	require.NoError(t, err)
	assert.Equal(t, time.Hour, sandbox.EndsAt.Sub(sandbox.CreatedAt))
	longer := succeeds(t, w, persistent("key: old, max_lifetime: 9h")+step("true"))
	assert.True(t, sandbox.EndsAt.Equal(longer.Sandbox.Left.ExpiresAt), "no later job lengthens it, and no snapshot outlives it")
	time.Sleep(time.Until(sandbox.CreatedAt.Add(time.Second)))
	failsToStart(t, w, events.ReasonSandboxExpired, persistent("key: old, max_lifetime: 1s")+step("true"))
}

func TestAResumedJobsChecksSeeSetupAndTheDiffAlone(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("contracts/strict.yaml", "agent_compute_contract: {execution_plane: {persistent: true}}\nchecks: [{run: test ! -e deps/made}]")
	w.Write("contracts/closed.yaml", "agent_compute_contract: {execution_plane: {persistent: true}}\n"+step("echo x >>count; cat count"))
	w.Configure("contracts: ./contracts")
	w.Up()
	w.Repo("shop", harness.Files{".gitignore": "deps/\n", "price": "1\n"})
	const source = "source: {git: ./shop}\n"
	shop := persistent("key: shop, on_create: [{run: 'mkdir deps; echo honest >deps/made'}]")
	succeeds(t, w, shop+source+step("echo 2 >price; echo forged >deps/made; echo forged >~/tool"))

	second := succeeds(t, w, shop+step("echo new >added; cat price deps/made deps/setup")+`
setup: [{run: 'cat deps/made >deps/setup'}]
checks: [{name: look, run: 'cat price added deps/made deps/setup; test ! -e ~/tool'}]`)
	e := w.Evidence(second.ID)
	assert.Equal(t, "2\nforged\nhonest\n", e.File("logs/work.stdout"))
	assert.Equal(t, "2\nnew\nhonest\nhonest\n", e.File("logs/look.stdout"))
	w.Sh("shop", "git apply "+e.Dir+"/patch.diff")
	assert.Equal(t, "A  added\nM  price", w.Sh("shop", "git add -A; git status --short"))

	t.Log("a job that runs no step has the earlier work as its diff, and checks that")
	idle := succeeds(t, w, shop+"steps: [{sleep: 0s}]\nchecks: [{run: grep 2 price}]")
	assert.Equal(t, e.File("patch.diff"), w.Evidence(idle.ID).File("patch.diff"))

	t.Log("the same source is taken, and another is not")
	w.Sh("shop", "git reset -q --hard")
	assert.Equal(t, "2\n", prints(t, w, shop+source+step("cat price")))
	w.Repo("other", harness.Files{"price": "9\n"})
	failsToStart(t, w, events.ReasonSnapshotSourceMismatch, shop+"source: {git: ./other}\n"+step("true"))

	t.Log("a registered contract's checks see nothing that was prepared under other terms")
	assert.Equal(t, "forged\n", prints(t, w, "contract: strict\nnamespace: shop\n"+step("cat deps/made")))

	t.Log("and one that has its own steps runs them over no files but its own")
	failsToStart(t, w, events.ReasonSnapshotForbidden, "contract: closed\nnamespace: shop")
	succeeds(t, w, "contract: closed\nnamespace: own")
	assert.Equal(t, "x\nx\n", prints(t, w, "contract: closed\nnamespace: own"))
}
