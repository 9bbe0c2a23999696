package review

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// A side effect is recorded before it is made and reconciled before it is retried. An interrupted sandbox step
// runs again from the last checkpoint; a finished one never does.
func TestPromiseASideEffectIsRecordedFirstAndReconciledBeforeARetry(t *testing.T) {
	t.Parallel()
	w, newHub := hubWorld(t)
	// Every write must be in flight at the kill, and nobody may ask about one until its time is over.
	// That time covers the making of three commits, each by a dozen runs of git, and a stall on top.
	timeout := (2 * harness.Leeway).String()
	type write struct {
		config  string
		arrived func() int
		want    string
		times   int
	}
	post := func(name string, terms terms, first reply, want string, times int) write {
		r := newReceiver(t, first)
		terms.timeout = timeout
		return write{r.action(name, terms), func() int { return len(r.received()) }, want, times}
	}
	push := func(name string, first reply, want string, times int) write {
		r := newRemote(t, w, "").on(pushes, first)
		return write{fmt.Sprintf("  %s: {timeout: %s, git: {url: %q}}\n", name, timeout, r.url), func() int { return r.count(pushes) }, want, times}
	}
	h := newHub().on(http.MethodPost, hangAfter)
	writes := map[string]write{
		"found":      post("found", terms{reconcile: true}, hangAfter, "done!", 1),
		"not-found":  post("not-found", terms{reconcile: true}, hangBefore, "unknown!", 1),
		"sent-again": post("sent-again", terms{reconcile: true, deduplicates: true}, hangBefore, "retry!? done", 2),
		"unknown":    post("unknown", terms{}, hangAfter, "unknown", 1),
		"pushed":     push("pushed", hangAfter, "done!", 1),
		"not-pushed": push("not-pushed", hangBefore, "retry!? done", 2),
		"opened":     {h.action("opened", timeout, onShop), func() int { _, posts := h.state(); return posts }, "done!", 1},
	}
	config, ids := hubConfig, map[string]string{}
	for _, c := range writes {
		config += c.config
	}
	w.Configure(config)
	servers := w.ServeAll()
	for name := range writes {
		ids[name] = w.Submit(fix + "  - {wait_for: go}\npromote: {action: " + name + "}")
	}
	for _, id := range ids {
		waits(t, w, id, events.ForSignal)
	}
	interrupted := w.Submit("steps:\n  - run: echo first >>log\n  - name: held\n    run: echo second >>log; " + harness.Hold + "; cat log")
	w.AwaitHold(1)

	for _, id := range ids {
		_, err := w.Client().Signal(t.Context(), id, events.Signal{Name: "go"})
		require.NoError(t, err)
	}
	for name, c := range writes {
		w.Eventually(name+" has arrived", func() bool { return c.arrived() > 0 })
	}
	servers["scheduler"].Kill()
	servers["executor"].Kill()
	for name, id := range ids {
		log := types(history(t, w, id))
		assert.Contains(t, log, "action_intended", "%s was logged before it arrived", name)
		assert.Less(t, slices.Index(log, "sealed"), slices.Index(log, "action_intended"))
	}
	w.KeepReleasing()
	servers["scheduler"].Restart()
	servers["executor"].Restart()

	for name, c := range writes {
		status := w.Await(ids[name], events.Status.Settled)
		made := tries(t, w, status.ID)
		require.Equal(t, c.want, outcomes(made), "%s: %s", name, status.Message)
		assert.Equal(t, c.times, c.arrived(), name)
		assert.Equal(t, 1, status.Steps[0].Tries, name)
		if status.State.Final() {
			signed := w.Evidence(status.ID).Receipt.Actions
			require.Equal(t, c.want, outcomes(signed), "the receipt holds the write and its reconciliation")
			assert.Equal(t, made[0].Intent, signed[0].Intent)
			assert.Contains(t, signed[0].Detail, "not heard from again", name)
		}
		if commit := made[0].Intent.Commit; commit != "" {
			assert.Equal(t, commit, h.tip("triplane/"+status.ID), name)
		}
	}
	assert.Empty(t, scratch(t, w))
	status := succeeds(t, w, interrupted)
	assert.Equal(t, []int{1, 2}, []int{status.Steps[0].Tries, status.Steps[1].Tries})
	assert.Equal(t, "first\nsecond\n", w.Evidence(interrupted).File("logs/held.stdout"))
}
