package recovery

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// wholeJob goes through every phase.
const wholeJob = heldJob + `
agent_compute_contract: {evidence_plane: {promote_if: [reviewer_approves]}}
checks: [{name: unit, run: test -s log}]
promote: {action: import}
`

// receiver is the other system of the action import. It takes a write and never answers, but owns up to it.
func receiver(t *testing.T, w *harness.World) (writes *atomic.Int32) {
	writes = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			_, _ = io.Copy(io.Discard, r.Body)
			writes.Add(1)
			select {
			case <-r.Context().Done():
			case <-t.Context().Done():
			}
		} else if writes.Load() == 0 {
			answer.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	w.Configure(fmt.Sprintf(`actions: {import: {timeout: %s, http: {url: %s, reconcile: "%[2]s/{key}"}}}`, harness.Leeway, server.URL))
	return writes
}

func TestUpKilledInEachPhase(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	writes := receiver(t, w)
	server, q := upWithQueues(t, w)
	crash := func() {
		server = server.Restart()
		q.Close()
		q = connect(t, w)
	}
	for _, phase := range []events.Phase{events.PhaseExecute, events.PhaseSeal, events.PhaseAct, events.PhaseClean, events.PhaseReceipt} {
		q.hold(phase)
	}
	id := w.Submit(wholeJob)
	crashIn := func(phase events.Phase) {
		before := w.Await(id, inPhase(phase))
		crash()
		require.Equal(t, before, w.Await(id, inPhase(phase)))
		if phase != events.PhaseWait {
			q.release(phase)
		}
	}

	crashIn(events.PhaseExecute)
	w.AwaitHold(1)
	server.Kill() // in mid-step
	awaitNoHolder(w)
	crash()
	w.Release()
	crashIn(events.PhaseSeal)
	crashIn(events.PhaseWait)
	reviewed := w.UnfinishedEvidence(id).Digest
	w.Run("approve", id, "--digest", reviewed).OK()
	crashIn(events.PhaseAct)
	w.Eventually("the write has arrived", func() bool { return writes.Load() > 0 })
	crash() // in mid-write
	crashIn(events.PhaseClean)
	crashIn(events.PhaseReceipt)

	status := requireSucceeds(t, w, id)
	crash()
	assert.Equal(t, status, w.Await(id, harness.Final))
	assert.Equal(t, []int{1, 2}, tries(status))
	assert.EqualValues(t, 1, writes.Load())
	e := w.Evidence(id)
	assert.Equal(t, reviewed, e.Digest)
	assert.Equal(t, "first\nheld\n", e.File("logs/held.stdout"))
	require.Len(t, e.Receipt.Actions, 1)
	assert.True(t, e.Receipt.Actions[0].Reconciled)
	assert.Equal(t, allConfirmed, e.Receipt.Cleanup)
	assert.Empty(t, w.Leaks())
}

func TestCancelInAnyStateEndsTheJobAndFreesItsSlot(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	writes := receiver(t, w)
	_, q := upWithQueues(t, w, "--slots=1")
	cancel := func(id string) {
		_, err := w.Client().Cancel(t.Context(), id, events.Cancel{})
		require.NoError(t, err)
	}
	requireFreed := func(id string) {
		requireEnds(t, w, id, events.Cancelled, events.ReasonCancelled)
		requireSucceeds(t, w, w.Submit(quickJob))
	}

	id := w.Submit(heldJob)
	w.AwaitHold(1)
	cancel(id)
	requireFreed(id)

	for _, step := range []string{"{sleep: 1h}", "{wait_for: go}", "{approval: look}"} {
		id := w.Submit("steps: [{run: 'true'}, " + step + "]")
		w.Await(id, inState(events.Waiting))
		cancel(id)
		requireFreed(id)
	}

	for _, phase := range []events.Phase{events.PhaseExecute, events.PhaseSeal, events.PhaseAct} {
		q.hold(phase)
		id := w.Submit(quickJob + "promote: {action: import}")
		w.Await(id, inPhase(phase))
		cancel(id)
		q.release(phase)
		requireFreed(id)
	}
	assert.Zero(t, writes.Load())

	// A job that is finishing has its outcome, and keeps it.
	for _, phase := range []events.Phase{events.PhaseClean, events.PhaseReceipt} {
		q.hold(phase)
		id := w.Submit(quickJob)
		w.Await(id, inPhase(phase))
		assert.Contains(t, w.Run("cancel", id).Exits(2).Stderr, "too late")
		q.release(phase)
		requireSucceeds(t, w, id)
	}
	assert.Empty(t, w.Leaks())
}

func TestCancelEndsAJobWhoseExecutorIsDead(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	executor := w.ServeAll("--slots=2")["executor"]
	assigned, requeued := w.Submit(heldJob), w.Submit(heldJob)
	w.AwaitHold(2)
	executor.Kill()
	w.Run("cancel", assigned).OK()
	w.Await(requeued, inState(events.Queued))
	w.Run("cancel", requeued).OK()
	executor.Restart()

	for _, id := range []string{assigned, requeued} {
		assert.Equal(t, []int{1, 1}, tries(requireEnds(t, w, id, events.Cancelled, events.ReasonCancelled)))
	}
	requireSucceeds(t, w, w.Submit(quickJob))
	assert.Empty(t, w.Leaks())
}
