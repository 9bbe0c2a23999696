package review

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// undoable has two actions with an undo each, and one without.
func undoable(erp *receiver) string {
	return fmt.Sprintf(`
actions:
  reserve: {http: {url: %s/reserve}, undo: release}
  release: {http: {url: "%[1]s/release/{key}"}}
  charge: {http: {url: %[1]s/charge}, undo: refund}
  refund: {http: {url: %[1]s/refund, body: {reply: money}}}
  mail: {http: {url: %[1]s/mail}}
`, erp.url)
}

const order = `
agent_compute_contract: {control_plane: {actions: [reserve, charge, mail]}}
steps:
  - {name: stock, action: reserve}
  - {name: letter, action: mail}
  - {name: money, action: charge}
`

func TestWritesAreUndoneLatestFirst(t *testing.T) {
	t.Parallel()
	erp := newReceiver(t)
	w := up(t, undoable(erp))
	for _, c := range []struct {
		last, command string
		reason        events.Reason
	}{
		{"run: exit 1", "", events.ReasonStepFailed},
		{"approval: ship it?", "cancel", events.ReasonCancelled},
		{"approval: ship it?", "reject", events.ReasonRejected},
		{"wait_for: shipped, timeout: 1ms", "", events.ReasonStepTimeout},
	} {
		before := len(erp.received())
		id := w.Submit(order + "  - {" + c.last + "}")
		if c.command != "" {
			waits(t, w, id, events.ForApproval)
			w.Run(c.command, id).OK()
		}
		ends(t, w, id, c.reason)
		require.Equal(t, []string{"/reserve", "/mail", "/charge", "/refund", "/release/" + id + "-stock"}, erp.paths()[before:])
		refund := erp.received()[before+3]
		assert.Equal(t, "undo-"+id+"-money", refund.key())
		assert.JSONEq(t, accept.body, refund.body)
		actions := w.Evidence(id).Receipt.Actions
		require.Equal(t, "done done done done done", outcomes(actions))
		assert.Equal(t, []string{"undo:money", "undo:stock"}, []string{actions[3].Step, actions[4].Step})
	}

	before := len(erp.received())
	succeeds(t, w, w.Submit(order))
	assert.Equal(t, []string{"/reserve", "/mail", "/charge"}, erp.paths()[before:])
}

func TestOnlyWhatWasDoneIsUndoneAndAFailedUndoShows(t *testing.T) {
	t.Parallel()
	declined, busy := reply{status: http.StatusPaymentRequired}, reply{status: http.StatusTooManyRequests}
	erp := newReceiver(t, accept, accept, declined, busy, reply{status: http.StatusGone})
	w := up(t, undoable(erp))
	id := w.Submit(order)
	status := ends(t, w, id, events.ReasonActionFailed)
	release := "/release/" + id + "-stock"
	assert.Equal(t, []string{"/reserve", "/mail", "/charge", release, release}, erp.paths())
	assert.Equal(t, "done done refused refused", outcomes(status.Actions))
	assert.Equal(t, "done done refused retry refused", outcomes(w.Evidence(id).Receipt.Actions))
}

func TestACancelThatComesFirstStopsThePromotion(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	newShop(w, shop)
	gate := make(chan struct{})
	origin := newRemote(t, w, "").on(fetches, late(gate))
	w.Configure(fmt.Sprintf("actions: {push: {git: {url: %q}}}", origin.url))
	w.Up()
	id := w.Submit(fix + "promote: {action: push}")
	w.Eventually("the promotion fetches its base", func() bool { return origin.count(fetches) > 0 })
	require.Len(t, scratch(t, w), 1)
	w.Run("cancel", id).OK()
	close(gate)
	ends(t, w, id, events.ReasonCancelled)

	w.Eventually("the promotion has given up", func() bool { return len(scratch(t, w)) == 0 })
	assert.Zero(t, origin.count(pushes))
	assert.Empty(t, w.Evidence(id).Receipt.Actions)
}

func TestACancelThatComesSecondWaitsForTheTruth(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	after := func(r reply) *receiver { r.until = gate; return newReceiver(t, r) }
	cases := map[string]struct {
		*receiver
		terms  terms
		reason events.Reason
		want   string
	}{
		"accepted": {after(accept), terms{}, "", "done"},
		"found":    {after(cutAfter), terms{reconcile: true}, "", "done!"},
		"pursued":  {after(cutBefore), terms{reconcile: true, deduplicates: true}, "", "retry!? done"},
		"absent":   {after(reply{status: http.StatusInternalServerError}), terms{reconcile: true}, events.ReasonCancelled, "retry!"},
		"unknown":  {after(cutAfter), terms{}, events.ReasonCancelled, "unknown"},
	}
	step := after(accept)
	config, ids := undoable(step), map[string]string{}
	for name, c := range cases {
		config += c.action(name, c.terms)
	}
	w := up(t, config)
	cancelInFlight := func(r *receiver, job string) string {
		id := w.Submit(job)
		w.Eventually("the write has arrived", func() bool { return len(r.received()) > 0 })
		assert.Equal(t, events.Finishing, statusOf(w.Run("cancel", id, "--json")).State)
		return id
	}
	for name, c := range cases {
		ids[name] = cancelInFlight(c.receiver, promotes(name))
	}
	ordered := cancelInFlight(step, order)
	close(gate)

	for name, c := range cases {
		assert.Contains(t, ends(t, w, ids[name], c.reason).Message, "cancelled by")
		actions := w.Evidence(ids[name]).Receipt.Actions
		assert.Equal(t, c.want, outcomes(actions), name)
		assert.Len(t, c.received(), len(actions), name)
	}
	ends(t, w, ordered, events.ReasonCancelled)
	assert.Equal(t, []string{"/reserve", "/release/" + ordered + "-stock"}, step.paths())
}
