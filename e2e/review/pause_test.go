package review

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

const mirrors = "gateway: {hosts: {one.test: 127.0.0.1, two.test: 127.0.0.1}}"

func TestAnApprovalWidensTheNetworkOfOneStep(t *testing.T) {
	t.Parallel()
	w := up(t, mirrors)
	newShop(w, shop)
	origin := newRemote(t, w, "")
	one, two := origin.as("one.test"), origin.as("two.test")
	id := w.Submit(fmt.Sprintf(`
agent_compute_contract: {control_plane: {pause_before: [scope_expansion]}}
steps:
  - {name: before, run: echo before >>log}
  - {name: fetch, run: echo fetch >>log && %s && %s}
  - {name: after, run: '! %[1]s && cat log'}
`, one.visit(), two.visit()))

	assert.Equal(t, []string{one.host}, waits(t, w, id, events.ForApproval).Wait.Hosts)
	assert.Empty(t, held(w))
	assert.Zero(t, origin.count(fetches))
	shown := w.Run("approve", id).Exits(0)
	assert.Regexp(t, "grants +"+one.host, shown.Stdout+shown.Stderr)

	assert.Equal(t, []string{two.host}, waits(t, w, id, events.ForApproval).Wait.Hosts, "only what was shown is granted")
	w.Run("approve", id).OK()
	status := succeeds(t, w, id)
	assert.Equal(t, []int{1, 3, 1}, []int{status.Steps[0].Tries, status.Steps[1].Tries, status.Steps[2].Tries})

	evidence := w.Evidence(id)
	assert.Equal(t, "before\nfetch\n", evidence.File("logs/after.stdout"), "each try began at the checkpoint, and the next step has no grant")
	require.Len(t, evidence.Receipt.Reviews, 2)
	assert.Equal(t, []string{one.host}, evidence.Receipt.Reviews[0].Hosts)
	assert.Equal(t, []string{two.host}, evidence.Receipt.Reviews[1].Hosts)
}

func TestWhenADeniedHostIsNoReasonToWait(t *testing.T) {
	t.Parallel()
	w := up(t, mirrors)
	newShop(w, shop)
	m := newRemote(t, w, "").as("one.test")
	const pauses = "agent_compute_contract:\n  control_plane: {pause_before: [scope_expansion]}\n"
	visits := "steps: [{run: " + m.visit() + "}]\n"
	reasons := map[string]events.Reason{}
	for job, reason := range map[string]events.Reason{
		"name: not asked for\n" + visits: events.ReasonStepFailed,
		"name: never permitted\n" + visits + pauses + "  execution_plane: {network: {deny: [one.test]}}": events.ReasonStepFailed,
		"name: did without\nsteps: [{run: " + m.visit() + " || true}]\n" + pauses:                        "",
		"name: a check\nsteps: [{sleep: 0s}]\nchecks: [{run: " + m.visit() + "}]\n" + pauses:             events.ReasonCheckFailed,
	} {
		reasons[w.Submit(job)] = reason
	}
	rejected := w.Submit(pauses + visits)
	waits(t, w, rejected, events.ForApproval)
	w.Run("reject", rejected).OK()
	reasons[rejected] = events.ReasonRejected

	for id, reason := range reasons {
		assert.NotEmpty(t, ends(t, w, id, reason).Blocked)
	}
	assert.Zero(t, m.count(fetches))
}

func TestAJobPausesBeforeTheActionsThatItsContractNames(t *testing.T) {
	t.Parallel()
	erp := newReceiver(t)
	w := harness.New(t)
	newShop(w, shop)
	w.Configure("actions:\n  push: {git: {url: ./origin/.git}}\n" + erp.action("import", terms{}))
	w.Up()
	job := func(pause, rest string) string {
		return "agent_compute_contract:\n  control_plane: {actions: [push, import], pause_before: [" + pause + "]}\n" + rest
	}
	written := func() []int { return []int{len(erp.received()), len(branches(w)) - 1} }
	approve := func(id, step string, before ...int) {
		t.Helper()
		assert.Equal(t, step, waits(t, w, id, events.ForApproval).Wait.Step)
		assert.Equal(t, before, written())
		w.Run("approve", id).OK()
		succeeds(t, w, id)
	}

	const postThenPush, pushThenPost = fix + "  - {name: post, action: import}\npromote: {action: push}", fix + "  - {name: branch, action: push}\npromote: {action: import}"
	approve(w.Submit(job("production_action", postThenPush)), "post", 0, 0)
	approve(w.Submit(job("pull_request_creation", postThenPush)), "", 2, 1)
	approve(w.Submit(job("production_action", pushThenPost)), "", 2, 3)
	approve(w.Submit(job("pull_request_creation", pushThenPost)), "branch", 3, 3)

	// One approval of a digest serves all that ask for it.
	approve(w.Submit(job("production_action", "  evidence_plane: {promote_if: [reviewer_approves]}\n"+promotes("import"))), "", 4, 4)
	approve(w.Submit(job("production_action", "steps: [{name: look, approval: look}, {action: import}]")), "look", 5, 4)
	assert.Equal(t, []int{6, 4}, written())
}
