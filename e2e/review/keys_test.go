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

// together starts commands at once, and returns how each ended.
func together(w *harness.World, commands ...[]string) []harness.Result {
	var started []*harness.Process
	for _, args := range commands {
		started = append(started, w.Start(append(args, "--json")...))
	}
	var results []harness.Result
	for _, p := range started {
		results = append(results, p.Wait())
	}
	return results
}

func listed(w *harness.World) []events.Status {
	return harness.JSON[[]events.Status](w.Run("list", "--json").Exits(0))
}

func TestOneKeyIsOneJob(t *testing.T) {
	t.Parallel()
	erp := newReceiver(t)
	w := harness.New(t)
	w.Configure("actions:\n" + erp.action("import", terms{}))
	server := w.Up()
	w.Repo("shop", shop)
	const job = `
agent_compute_contract:
  input: {shop: required, business_day: required, note: {default: none}}
  control_plane: {idempotency_key: shop_plus_day}
input: {shop: north, business_day: monday}
promote: {action: import}
` + fix
	submit := []string{"submit", w.Write("keyed.yaml", job)}
	results := together(w, submit, submit, submit, submit, submit, submit)
	id := statusOf(results[0].Exits(0)).ID
	for _, result := range results {
		assert.Equal(t, id, statusOf(result.Exits(0)).ID)
	}
	succeeds(t, w, id)

	server.Restart()
	again := w.RunJob("# the same job, written otherwise\n" + job)
	assert.Equal(t, []string{id, "succeeded"}, []string{again.ID, string(again.State)})
	assert.Contains(t, refused(t, w, events.Conflict, "submit", "keyed.yaml", "--input", "note=other"), id)
	assert.Contains(t, refused(t, w, events.Conflict, "retry", id), "twice")
	assert.Len(t, listed(w), 1)
	assert.Len(t, erp.received(), 1)
	assert.Empty(t, w.Leaks())

	assert.NotEqual(t, id, w.Submit(job, "--input", "business_day=tuesday"))
	unkeyed := w.Submit(promotes("import"))
	assert.NotEqual(t, unkeyed, w.Submit(promotes("import")), "with no key, each submission is a job")
}

func TestOfDifferentJobsUnderOneKeyOneWins(t *testing.T) {
	t.Parallel()
	w := up(t, "")
	var commands [][]string
	for i := range 5 {
		commands = append(commands, []string{"submit", w.Write(fmt.Sprint(i, ".yaml"), fmt.Sprintf("{name: n%d, idempotency_key: k, steps: [{sleep: 0s}]}", i))})
	}
	var winners []string
	for i, result := range together(w, commands...) {
		if result.Code == 0 {
			winners = append(winners, fmt.Sprint("n", i))
		} else {
			assert.Equal(t, events.Conflict, harness.JSON[struct{ Error events.Error }](result.Exits(2)).Error.Code)
		}
	}
	jobs := listed(w)
	require.Len(t, jobs, 1)
	assert.Equal(t, []string{jobs[0].Name}, winners)
}

func TestRetryReusesAKey(t *testing.T) {
	t.Parallel()
	w := up(t, "")
	w.Repo("shop", shop)
	const key = "idempotency_key: nightly\n"
	const broken, mended = key + "source: {git: ./shop}\nsteps: [{name: work, run: cat price.sh; sh test.sh}]", key + fix
	first := w.Submit(broken)
	ends(t, w, first, events.ReasonStepFailed)
	assert.Equal(t, first, w.Submit(broken), "a submission does not run a failed job again")
	refused(t, w, events.Conflict, "submit", w.Write("mended.yaml", mended))

	results := together(w, []string{"retry", first}, []string{"retry", first}, []string{"retry", first})
	second := statusOf(results[0].Exits(0)).ID
	assert.NotEqual(t, first, second)
	assert.Equal(t, []string{second, second}, []string{statusOf(results[1]).ID, statusOf(results[2]).ID})
	ends(t, w, second, events.ReasonStepFailed)
	evidence := w.Evidence(second)
	assert.Equal(t, first, evidence.Receipt.RetryOf)
	assert.Equal(t, shop["price.sh"], evidence.File("logs/work.stdout"), "it has the first job's source")

	refused(t, w, events.Invalid, "retry", second, w.Write("other.yaml", "idempotency_key: other"+fix))
	refused(t, w, events.Conflict, "retry", first, "mended.yaml")
	third := statusOf(w.Run("retry", second, "mended.yaml", "--json").Exits(0)).ID
	succeeds(t, w, third)
	assert.Equal(t, third, w.Submit(mended), "the key names its latest job")
	assert.Equal(t, events.Failed, w.Evidence(first).Receipt.Outcome.State)
	assert.Len(t, listed(w), 3)
}

func TestRetryNeedsAJobThatEndedWithNothingWritten(t *testing.T) {
	t.Parallel()
	erp := newReceiver(t, reply{status: http.StatusBadRequest})
	w := up(t, undoable(erp))
	turnedDown := w.Submit(promotes("mail"))
	ends(t, w, turnedDown, events.ReasonActionFailed)
	succeeds(t, w, statusOf(w.Run("retry", turnedDown, "--json").Exits(0)).ID)

	cancelAfter := func(action string) string {
		id := w.Submit(fmt.Sprintf("agent_compute_contract: {control_plane: {actions: [%s]}}\nsteps: [{action: %[1]s}, {wait_for: go}]", action))
		waits(t, w, id, events.ForSignal)
		assert.Contains(t, refused(t, w, events.Conflict, "retry", id), "has not ended")
		w.Run("cancel", id).OK()
		return ends(t, w, id, events.ReasonCancelled).ID
	}
	assert.Contains(t, refused(t, w, events.Conflict, "retry", cancelAfter("mail")), "twice")
	waits(t, w, statusOf(w.Run("retry", cancelAfter("reserve"), "--json").Exits(0)).ID, events.ForSignal) // that write was undone
}
