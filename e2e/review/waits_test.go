package review

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestWaitingHoldsNothing(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Setenv("MODEL_KEY", "the-model-s-own-key")
	w.Configure("credentials: {model: {from_env: MODEL_KEY, authority: {model: write}, host: model.test, guest_env: MODEL_KEY}}")
	w.Up("--slots", "1")
	ids := map[events.WaitKind]string{}
	for kind, step := range map[events.WaitKind]string{events.ForApproval: "approval: look", events.ForSignal: "wait_for: go", events.ForSleep: "sleep: 7d"} {
		ids[kind] = w.Submit(fmt.Sprintf(`
agent_compute_contract: {execution_plane: {authority: {model: write}, network: {allow: [model.test]}}}
steps:
  - {name: before, run: 'test -n "$MODEL_KEY" && echo kept | tee file ~/note; setsid sleep 300 &'}
  - {name: pause, %s}
  - {name: after, run: 'test -n "$MODEL_KEY" && cat file ~/note'}
`, step))
	}
	for kind, id := range ids {
		status := waits(t, w, id, kind) // all three, on one slot
		assert.Equal(t, []events.State{events.Succeeded, events.Waiting, events.Pending},
			[]events.State{status.Steps[0].State, status.Steps[1].State, status.Steps[2].State})
		log := history(t, w, id)
		assert.Nil(t, log[len(log)-1].Position.Assignment)
		assert.True(t, slices.ContainsFunc(log, func(e events.Entry) bool { return e.Release != nil && e.Release.Confirmed }),
			"the executor confirmed that the sandbox and the grant are gone")
	}
	assert.Empty(t, held(w))

	w.Run("approve", ids[events.ForApproval]).OK()
	w.Run("signal", ids[events.ForSignal], "go").OK()
	for _, kind := range []events.WaitKind{events.ForApproval, events.ForSignal} {
		status := succeeds(t, w, ids[kind])
		assert.Equal(t, 1, status.Steps[0].Tries)
		assert.Equal(t, 1, status.Attempt, "going on after a wait is no new attempt")
		evidence := w.Evidence(status.ID)
		assert.Equal(t, "kept\nkept\n", evidence.File("logs/after.stdout"))
		assert.Equal(t, []string{"model"}, evidence.Run.Grants)
	}
	w.Run("cancel", ids[events.ForSleep]).OK()
	ends(t, w, ids[events.ForSleep], events.ReasonCancelled)
	assert.Empty(t, w.Leaks())
}

func TestSignalsCarryPayloadsAndMayComeEarly(t *testing.T) {
	t.Parallel()
	w := up(t, "")
	id := w.Submit(`
steps:
  - {name: first, wait_for: prices}
  - {name: early, wait_for: stock}
  - {name: bare, wait_for: go}
  - {name: second, wait_for: prices}
  - {sleep: 10ms}
  - name: read
    run: cd "$TRIPLANE_RESULTS"; for step in first early bare second; do cat $step.json; echo; done; ! touch first.json
`)
	waits(t, w, id, events.ForSignal)
	w.Run("signal", id, "stock", `{"items":3}`).OK()
	w.Run("signal", id, "go").OK()
	assert.Equal(t, "first", statusOf(w.Run("status", id, "--json")).Wait.Step)
	refused(t, w, events.Conflict, "signal", id, "stock", `{"items":4}`)
	refused(t, w, events.NotFound, "signal", id, "prises")
	refused(t, w, events.Invalid, "signal", id, "prices", "{version")
	refused(t, w, events.Conflict, "approve", id)

	w.Run("signal", id, "prices", `{"version":1}`).OK()
	w.Run("signal", id, "prices", "--payload", `"two"`).OK()
	w.Run("wait", id).OK()
	evidence := w.Evidence(id)
	assert.Equal(t, "{\"version\":1}\n{\"items\":3}\nnull\n\"two\"\n", evidence.File("logs/read.stdout"))
	assert.JSONEq(t, `{"items":3}`, string(evidence.Run.Replies["early"]))
	assert.Contains(t, types(history(t, w, id)), "slept")
}

func TestWaitsExpire(t *testing.T) {
	t.Parallel()
	w := up(t, "")
	const later = "\n  - {name: later, run: 'true'}\n"
	const limit = "agent_compute_contract:\n  control_plane: {approval_timeout: 200ms}\n"
	reasons := map[string]events.Reason{}
	for job, reason := range map[string]events.Reason{
		"steps:\n  - {approval: look, timeout: 200ms}" + later:                               events.ReasonApprovalExpired,
		limit + "steps:\n  - {approval: look, timeout: 7d}" + later:                          events.ReasonApprovalExpired,
		limit + "  evidence_plane: {promote_if: [reviewer_approves]}\nsteps: [{sleep: 1ms}]": events.ReasonApprovalExpired,
		"steps:\n  - {wait_for: go, timeout: 200ms}" + later:                                 events.ReasonStepTimeout,
		"timeout: 200ms\nsteps:\n  - {sleep: 7d}" + later:                                    events.ReasonJobTimeout,
	} {
		reasons[w.Submit(job)] = reason
	}
	for id, reason := range reasons {
		w.Await(id, harness.Final)
		status := ends(t, w, id, reason)
		require.Zero(t, status.Attempt, "nothing runs after it")
		refused(t, w, events.Conflict, "approve", id)
		assert.Equal(t, reason, w.Evidence(id).Receipt.Outcome.Reason)
	}
}
