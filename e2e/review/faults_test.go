package review

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
)

func TestHowEachHTTPFailureEnds(t *testing.T) {
	t.Parallel()
	var (
		asks, dedupes, both = terms{reconcile: true}, terms{deduplicates: true}, terms{reconcile: true, deduplicates: true}

		broken   = reply{status: http.StatusInternalServerError}
		invalid  = reply{status: http.StatusUnprocessableEntity, body: "no such currency"}
		redirect = reply{status: http.StatusTemporaryRedirect, header: http.Header{"Location": {"/again"}}}
	)
	cases := map[string]struct {
		terms  terms
		script []reply
		// want has one outcome for each request that must arrive.
		want string
	}{
		"cut-and-found":         {asks, []reply{cutAfter}, "done!"},
		"cut-and-not-found":     {asks, []reply{cutBefore}, "unknown!"},
		"cut-and-safe":          {both, []reply{cutBefore}, "retry!? done"},
		"cut-and-deduplicated":  {dedupes, []reply{cutAfter}, "retry? done"},
		"cut-and-nobody-to-ask": {terms{}, []reply{cutAfter}, "unknown"},
		"cut-and-then-refused":  {dedupes, []reply{cutAfter, invalid}, "retry? unknown"},
		"cut-and-then-broken":   {both, []reply{cutBefore, broken}, "retry!? retry!? done"},
		"slow-and-found":        {terms{reconcile: true, timeout: brief}, []reply{hangAfter}, "done!"},
		"slow-and-not-found":    {terms{reconcile: true, timeout: brief}, []reply{hangBefore}, "unknown!"},
		"500-and-found":         {asks, []reply{{keep: true, status: broken.status}}, "done!"},
		"500-and-not-found":     {asks, []reply{broken, broken}, "retry! retry! done"},
		"500-and-nobody-to-ask": {terms{}, []reply{broken}, "unknown"},
		"504-and-not-found":     {asks, []reply{{status: http.StatusGatewayTimeout}}, "unknown!"},
		"409-and-found":         {asks, []reply{{keep: true, status: http.StatusConflict}}, "done!"},
		"429":                   {terms{}, []reply{{status: http.StatusTooManyRequests}}, "retry done"},
		"200-and-too-much":      {terms{}, []reply{{status: http.StatusOK, body: strings.Repeat("x", 300<<10)}}, "done"},
		"422":                   {both, []reply{invalid}, "refused"},
		"307":                   {terms{}, []reply{redirect}, "unknown"},
	}
	config, receivers, ids := "actions:\n", map[string]*receiver{}, map[string]string{}
	for name, c := range cases {
		receivers[name] = newReceiver(t, c.script...)
		config += receivers[name].action(name, c.terms)
	}
	w := up(t, config)
	for name := range cases {
		ids[name] = w.Submit(promotes(name))
	}
	for name, c := range cases {
		status := w.Await(ids[name], events.Status.Settled)
		made := tries(t, w, status.ID)
		assert.Equal(t, c.want, outcomes(made), "%s: %s", name, status.Message)
		assert.Len(t, receivers[name].received(), len(made), name)
		for _, p := range receivers[name].received() {
			assert.Equal(t, status.ID, p.key(), name)
		}
		states := map[events.ActionOutcome]events.State{events.Done: events.Succeeded, events.Refused: events.Failed, events.Unknown: events.Waiting}
		assert.Equal(t, states[made[len(made)-1].Outcome], status.State, name)
	}

	assert.Contains(t, ends(t, w, ids["422"], events.ReasonActionFailed).Message, invalid.body)
	assert.Contains(t, waits(t, w, ids["cut-and-not-found"], events.ForResolution).Message, "may still arrive")
	assert.Contains(t, string(tries(t, w, ids["200-and-too-much"])[0].Reply), "triplane_error")
	found := w.Evidence(ids["cut-and-found"]).Receipt.Actions
	require.Equal(t, "done!", outcomes(found))
	assert.Contains(t, found[0].Detail, "asked afterwards, the answer was 200")
	assert.JSONEq(t, `{"found":true}`, string(found[0].Reply))
}

func TestAWriteThatCannotHaveLeftIsTriedAgain(t *testing.T) {
	t.Parallel()
	busy := newReceiver(t, reply{status: http.StatusTooManyRequests, header: http.Header{"Retry-After": {"3600"}}})
	// This one does not speak TLS, so no connection is ever made.
	unreachable := newReceiver(t)
	unreachable.url = "https" + unreachable.url[len("http"):]
	w := up(t, "actions:\n"+busy.action("busy", terms{})+unreachable.action("unreachable", terms{}))
	limited, cutOff := w.Submit(promotes("busy")), w.Submit(promotes("unreachable"))

	w.Await(cutOff, func(s events.Status) bool { return len(s.Actions) > 0 && s.Actions[0].Try > 1 })
	assert.Equal(t, "retry", outcomes(tries(t, w, cutOff)[:1]))
	w.Await(limited, func(s events.Status) bool { return outcomes(s.Actions) == "retry" })
	log := history(t, w, limited)
	assert.False(t, log[len(log)-1].Position.Due.Before(busy.received()[0].at.Add(time.Hour)), "the next try is due after Retry-After")

	for _, id := range []string{limited, cutOff} {
		w.Run("cancel", id).OK()
		ends(t, w, id, events.ReasonCancelled)
	}
	assert.Len(t, busy.received(), 1)
	assert.Empty(t, unreachable.received())
}

func TestAPersonResolvesWhatCannotBeKnown(t *testing.T) {
	t.Parallel()
	erp := newReceiver(t, cutAfter, cutBefore, accept, cutAfter)
	w := up(t, "actions:\n"+erp.action("import", terms{}))
	unknown := func() string {
		id := w.Submit(promotes("import"))
		assert.Contains(t, waits(t, w, id, events.ForResolution).Message, "no reconcile URL")
		return id
	}

	made := unknown()
	w.Run("wait", made).Exits(3)
	refused(t, w, events.Invalid, "resolve", made)
	refused(t, w, events.Conflict, "approve", made)
	w.Run("resolve", made, "--done", "-m", "it is import 7").OK()
	succeeds(t, w, made)
	assert.Len(t, erp.received(), 1)
	got := w.Evidence(made).Receipt
	require.Equal(t, []events.ActionOutcome{events.Unknown, events.Done}, []events.ActionOutcome{got.Actions[0].Outcome, got.Actions[1].Outcome})
	assert.Contains(t, got.Actions[1].Detail, "resolved by "+got.SubmittedBy+": it is import 7")

	lost := unknown()
	w.Run("resolve", lost, "--retry").OK()
	succeeds(t, w, lost)
	assert.Equal(t, []string{lost, lost}, []string{erp.received()[1].key(), erp.received()[2].key()})
	refused(t, w, events.Conflict, "resolve", lost, "--retry")

	abandoned := unknown()
	w.Run("cancel", abandoned).OK()
	ends(t, w, abandoned, events.ReasonCancelled)
	assert.Equal(t, "unknown", outcomes(w.Evidence(abandoned).Receipt.Actions))
	assert.Contains(t, refused(t, w, events.Conflict, "retry", abandoned), "twice")
}
