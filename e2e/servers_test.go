package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestCommandsShareOneBackgroundServerThatExitsWhenIdle(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	var runs []*harness.Process
	for i := range 4 {
		runs = append(runs, w.Start("run", "--", "sh", "-c", fmt.Sprintf("%s; printf %d", harness.Hold, i)))
	}
	w.AwaitHold(len(runs))
	assert.Len(t, w.Background(), 1)
	w.Release()
	for i, run := range runs {
		assert.Equal(t, strconv.Itoa(i), run.Wait().OK())
	}

	w.Eventually("the idle server has exited", func() bool { return len(w.Running()) == 0 })
	assert.Len(t, harness.JSON[[]events.Status](w.Run("list", "--json")), len(runs), "the next server has the jobs")
}

func TestTheBackgroundServerOutlastsItsWork(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	id := w.Submit("steps: [{run: sleep 4}]") // longer than an idle server lingers
	w.Eventually("the server has exited", func() bool { return len(w.Running()) == 0 })
	status := statusOf(w.Run("status", id, "--json"))
	requireSucceeded(t, status)
	assert.Equal(t, 1, status.Steps[0].Tries)
}

func TestTheBackgroundServerGivesWayToUp(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("job.yaml", heldJob+"  - {name: second, run: echo second}")
	run := w.Start("run", "job.yaml")
	w.AwaitHold(1)

	up := w.Start("up")
	up.Await("taking over")
	w.Release()
	up.Await(`"message":"ready"`)
	assert.Equal(t, "before\nafter\nsecond\n", run.Wait().OK(), "the running step is neither cut nor repeated")
	w.Eventually("the background server has exited", func() bool { return len(w.Background()) == 0 })

	assert.Contains(t, w.Run("up").Exits(1).Stderr, "already running")
	up.Stop().Exits(0)
}

func TestAServerIsNeverSilentlyUsedWithOtherSettings(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	const config = "credentials: {key: {from_env: SHOP_KEY}}\n"
	w.Write("other.yaml", config+"# another file")
	w.Configure(config)
	w.Setenv("SHOP_KEY", "first")
	run := func(setting string) harness.Result {
		command := w.Command("run", "--json", "--", "true")
		command.Env = append(command.Env, setting)
		return w.Launch(command).Wait()
	}

	held := w.Submit(heldJob)
	w.AwaitHold(1)
	run("SHOP_KEY=first").OK()
	for setting, says := range map[string]string{
		"SHOP_KEY=second": "secrets", "SHOP_KEY=": "secrets", "TRIPLANE_CONFIG=other.yaml": "triplane.yaml", "TRIPLANE_CONFIG=": "triplane.yaml",
	} {
		assert.Contains(t, run(setting).Exits(2).Stderr, says, setting)
	}
	w.Release()
	w.Run("wait", held).OK()

	// An idle one is replaced.
	id := statusOf(run("TRIPLANE_CONFIG=other.yaml").Exits(0)).ID
	w.Up()
	assert.Equal(t, events.BlobOf([]byte(w.Read("other.yaml"))).Digest, w.Evidence(id).Run.PolicyVersion)

	assert.Contains(t, run("SHOP_KEY=second").Exits(2).Stderr, "credential key")
	w.Configure(config + "# edited")
	assert.Contains(t, run("SHOP_KEY=first").Exits(2).Stderr, "older version")
}

func TestEachServiceInItsOwnProcess(t *testing.T) {
	t.Parallel()
	harness.EachUser(t, func(t *testing.T, w *harness.World) {
		servers := w.ServeAll()
		w.Repo("shop", shop)
		status := w.RunJob(fullJob)
		requireSucceeded(t, status)
		evidence := w.Evidence(status.ID)
		assert.Equal(t, "note\n", evidence.File("logs/fix.stderr"))
		w.Sh("shop", "git apply "+evidence.Dir+"/patch.diff; ./test.sh")

		require.Empty(t, w.Background())
		assert.Empty(t, w.Leaks())
		for _, service := range slices.Backward(harness.Services) {
			servers[service].Stop().Exits(0)
		}
	})
}
