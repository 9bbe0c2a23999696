package placement

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

const twoRegions = `
pools:
  main: {region: eu, down_after: 2s, rates: {currency: EUR, sandbox_hour: 3600}}
  spare: {region: us, tags: [gpu], rates: {currency: EUR, sandbox_hour: 7200}}
dependencies: {mirror: eu}
`

func TestAJobLeavesItsRegionWhenThatIsDownAndNotWhenItIsBusy(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure(twoRegions)
	w.Up("--pool=spare", "--nats-listen=127.0.0.1:0")
	home := w.Serve("executor", "--pool=main", "--slots=1")
	assert.Regexp(t, `(?m)^NAME +STATE +REGION +POOL +DRIVERS +FREE +TAGS\n\S+ +ready +eu +main +native \(namespace\).* 1/1 +-\n\S+ +ready +us +spare .* gpu\n$`, w.Run("executors").OK())

	running := w.Submit(heldJob + plane("region: near_mirror, failover_regions: [us]"))
	w.AwaitHold(1)
	waiting, pinned := w.Submit(quickJob+plane("region: eu, failover_regions: [us]")), w.Submit(quickJob+plane("region: eu"))
	w.Await(waiting, queuedFor(events.ReasonExecutorsBusy))
	assert.Equal(t, "spare", w.RunJob(quickJob+plane("requires: [gpu]")).Pool)
	assert.True(t, queuedFor(events.ReasonExecutorsBusy)(harness.JSON[events.Status](w.Run("status", waiting, "--json"))), "although us is idle")

	home.Kill()
	assert.Equal(t, "us", requireSucceeds(t, w, waiting).Region)
	w.Await(pinned, queuedFor(events.ReasonRegionDown))
	assert.Contains(t, w.Run("status", pinned).OK(), "queued, region_down: the region eu is down")
	w.Await(running, func(s events.Status) bool { return s.Region == "us" })

	home.Restart()
	assert.Equal(t, "eu", requireSucceeds(t, w, pinned).Region)
	w.Release()
	status := requireSucceeds(t, w, running)
	assert.Equal(t, &events.Failover{From: "eu", To: "us"}, status.Failover)
	assert.Equal(t, 1, status.Steps[0].Tries)
	assert.Regexp(t, `failed_over +from eu to us`, w.Run("history", running).OK())
	assert.Regexp(t, `region +us, in the pool spare\n +failover +from eu, which was down, to us\n +cost +[0-9.]+ EUR`, w.Run("status", running).OK())

	e := w.Evidence(running)
	assert.Equal(t, "first\n", e.File("logs/held.stdout"))
	require.Len(t, e.Run.Attempts, 2)
	for i, want := range [][3]string{{"main", "eu", ""}, {"spare", "us", "eu"}} {
		a := e.Run.Attempts[i]
		assert.Equal(t, want, [3]string{a.Pool, a.Region, a.FailoverFrom})
	}
	assert.Equal(t, status.Cost, e.Receipt.Cost)
	assert.Greater(t, status.Cost.Amount, status.Cost.SandboxSeconds, "a second in eu costs 1")
	assert.Less(t, status.Cost.Amount, 2*status.Cost.SandboxSeconds, "a second in us costs 2")
}

func TestANameThatTheConfigLacksIsRefused(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure(twoRegions)
	assert.Contains(t, w.Run("up").Exits(2).Stderr, "--pool")
	w.Up("--pool=main", "--nats-listen=127.0.0.1:0")
	assert.Contains(t, w.Run("serve", "executor", "--pool=spar").Exits(2).Stderr, `did you mean "spare"?`)
	w.Write("job.yaml", quickJob+plane("region: mars"))
	assert.Contains(t, w.Run("submit", "job.yaml").Exits(2).Stderr, `no pool is in the region "mars"`)

	run := w.Start("run", w.Write("job.yaml", quickJob+plane("requires: [gpu]")))
	run.Await("queued: no executor that is running offers gpu")
	w.Serve("executor", "--pool=spare")
	run.Wait().Exits(0)
}

func TestADependencyWithNoPoolStopsOnlyTheJobsThatNeedIt(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure("dependencies: {mirror: eu}")
	w.Up()
	requireSucceeds(t, w, w.Submit(quickJob))
	for _, terms := range []string{"region: near_mirror", "region: local, failover_regions: [near_mirror]"} {
		assert.Contains(t, w.Run("submit", w.Write("job.yaml", quickJob+plane(terms))).Exits(2).Stderr, "mirror is in the region eu, where no pool is")
	}
}
