package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// A job whose id was returned reaches exactly one final state, whichever process is killed.
func TestPromiseAcceptedMeansKept(t *testing.T) {
	t.Parallel()
	for _, victim := range append([]string{"up"}, harness.Services...) {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t)
			var server *harness.Process
			if victim == "up" {
				server = w.Up()
			} else {
				server = w.ServeAll()[victim]
			}
			// One job is in mid-step at the kill, and one has only just been accepted.
			running := w.Submit("steps:\n  - {name: first, run: echo once >>log}\n  - name: held\n    run: " + harness.Hold + "; cat log")
			w.AwaitHold(1)
			accepted := w.Submit("steps: [{run: 'true'}]")
			server.Kill()
			w.KeepReleasing()
			server.Restart()

			for _, id := range []string{running, accepted} {
				requireSucceeded(t, w.Await(id, harness.Final))
				history, err := w.Client().History(t.Context(), id)
				require.NoError(t, err)
				assert.Equal(t, len(history)-1, slices.IndexFunc(history, func(e events.Entry) bool { return e.Receipt != nil }), "one receipt ends the log")
			}
			assert.Equal(t, 1, w.Await(running, harness.Final).Steps[0].Tries, "a finished step does not run again")
			assert.Equal(t, "once\n", w.Evidence(running).File("logs/held.stdout"))
			assert.Empty(t, w.Leaks())
		})
	}
}

func TestPromiseAContractIsEnforcedOrTheJobIsRefused(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	job := func(script, terms string) string {
		return "agent_compute_contract:\n  execution_plane:\n    " + terms + "\nsteps:\n  - run: " + script
	}
	for terms, field := range map[string]string{
		"image_digest: pinned":          "image_digest",
		"isolation: microvm":            "isolation",
		"region: eu-west":               "region",
		"requires: [gpu]":               "requires",
		"filesystem: {write: [/usr/x]}": "filesystem.write",
		"no_such_rule: true":            "no_such_rule",
	} {
		w.Write("job.yaml", job("exit 0", terms))
		assert.Contains(t, w.Run("run", "job.yaml").Exits(2).Stderr, "job.yaml:3: agent_compute_contract.execution_plane."+field)
	}
	w.Write("job.yaml", job("exit 0", "persistent: false")+"\nsandbox: {key: mine}")
	assert.Contains(t, w.Run("run", "job.yaml").Exits(2).Stderr, "the contract keeps no filesystem")
	assert.Empty(t, harness.JSON[[]events.Status](w.Run("list", "--json")), "a refused job is not stored")

	const writable = `for dir in / /usr /etc /workspace /tmp /scratch; do touch $dir/x && echo $dir; done; true`
	for terms, dirs := range map[string]string{
		"runtime: sandbox":                "/workspace\n/tmp\n",
		"filesystem: {write: [/scratch]}": "/scratch\n",
		"filesystem: {write: []}":         "",
	} {
		w.Write("job.yaml", job(writable, terms))
		assert.Equal(t, dirs, w.Run("run", "job.yaml").OK(), terms)
	}
	routed := w.Run("run", "--", "sh", "-ec", "tail -n +2 /proc/net/route >routes; cut -f 1 routes").OK()
	assert.Subset(t, []string{"lo"}, strings.Fields(routed), "no route leads out")
}

// Evidence exists for every final state, is sealed before any review, and verifies with every service stopped.
func TestPromiseEvidenceComesFirstAndOutlivesEverything(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	server := w.Up()
	const begin = "steps:\n  - {name: begin, run: echo begun | tee work}\n"
	ids := map[events.State]string{
		events.Succeeded: w.Submit(begin),
		events.Failed:    w.Submit(begin + "  - run: exit 1"),
		events.TimedOut:  w.Submit(begin + "  - {run: sleep 300, timeout: 100ms}"),
		events.Cancelled: w.Submit(begin + "  - run: " + harness.Hold),
		events.Rejected:  w.Submit(begin + "agent_compute_contract: {evidence_plane: {promote_if: [reviewer_approves]}}"),
	}
	w.AwaitHold(1)
	w.Run("cancel", ids[events.Cancelled]).OK()
	w.Run("wait", ids[events.Rejected]).Exits(3)
	reviewed := w.UnfinishedEvidence(ids[events.Rejected])
	assert.Nil(t, reviewed.Receipt)
	w.Run("reject", ids[events.Rejected]).OK()
	for _, id := range ids {
		w.Await(id, harness.Final)
	}

	server = server.Restart()
	bundles := map[events.State]*harness.Evidence{}
	for state, id := range ids {
		bundles[state] = w.Evidence(id)
	}
	server.Stop().Exits(0)
	for state, e := range bundles {
		assert.Contains(t, w.Run("verify", e.Dir, "--key", e.Key).OK(), string(state))
		assert.Equal(t, state, e.Receipt.Outcome.State)
		assert.Equal(t, "begun\n", e.File("logs/begin.stdout"))
	}
	assert.Equal(t, reviewed.Digest, bundles[events.Rejected].Receipt.Reviews[0].Digest)
	assert.Empty(t, w.Running())
}

func TestPromiseCancelStopsTheWork(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	servers := w.ServeAll("--slots", "1")
	const later = "\nchecks: [{name: later, run: 'true'}]"
	cancel := func(id string) events.Status {
		t.Helper()
		w.Run("cancel", id).OK()
		status := w.Await(id, harness.Final)
		requireEnded(t, status, events.Cancelled, events.ReasonCancelled)
		assert.Zero(t, status.Checks[len(status.Checks)-1].Tries, "nothing new starts")
		return status
	}

	running := w.Submit(heldJob + later)
	w.AwaitOutput(running, "held", "before")
	assert.Zero(t, cancel(w.Submit(heldJob+later)).Attempt, "it was queued for the one slot")
	cancel(running)
	assert.Equal(t, "before\n", w.Evidence(running).File("logs/held.stdout"))

	for _, job := range []string{
		"setup:\n  - run: " + harness.Hold + "\nsteps: [{run: 'true'}]" + later,
		"steps: [{run: 'true'}]\nchecks:\n  - run: " + harness.Hold + "\n  - run: 'true'",
	} {
		id := w.Submit(job)
		w.AwaitHold(1)
		cancel(id)
	}
	waiting := w.Submit("steps: [{sleep: 1h}]" + later)
	w.Await(waiting, func(s events.Status) bool { return s.State == events.Waiting })
	cancel(waiting)
	assert.Empty(t, w.Leaks())

	// A cancel is stored state: it holds although no executor was there to hear it.
	servers["executor"].Stop().Exits(0)
	unheard := w.Submit(heldJob + later)
	cancel(unheard)
	servers["executor"].Restart()
	requireSucceeded(t, w.RunJob("steps: [{run: 'true'}]"))
	assert.Zero(t, w.Await(unheard, harness.Final).Attempt)
}

func TestPromiseNothingIsLeftBehind(t *testing.T) {
	t.Parallel()
	harness.EachUser(t, func(t *testing.T, w *harness.World) {
		w.Up()
		w.Repo("shop", shop)
		const litter = `
source: {git: ./shop}
steps:
  - run: mkdir -p ~/cache/module; touch ~/cache/module/file; chmod -R a-w ~/cache; setsid sleep 300 &
`
		ids := []string{
			w.Submit(litter + "checks: [{run: setsid sleep 300 &}]"),
			w.Submit(litter + "  - run: exit 1"),
			w.Submit(litter + "  - {run: sleep 300, timeout: 100ms}"),
		}
		held := w.Submit(litter + "  - run: " + harness.Hold)
		w.AwaitHold(1)
		holds := strings.Join(w.Leaks(), "\n")
		for _, kind := range []string{`["sleep" "900"]`, "boxes/" + held, "checkpoints/" + held} {
			require.Contains(t, holds, kind, "a live job shows in the search for leaks")
		}
		require.Equal(t, limitsHold(w), strings.Contains(holds, "cgroup /"))

		w.Run("cancel", held).OK()
		for _, id := range append(ids, held) {
			w.Await(id, harness.Final)
			assert.Equal(t, events.Cleanup{Sandboxes: "confirmed", Grants: "confirmed", Workspace: "deleted"}, w.Evidence(id).Receipt.Cleanup)
		}
		assert.Empty(t, w.Leaks())
	})
}
