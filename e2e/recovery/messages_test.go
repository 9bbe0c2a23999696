package recovery

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestTheReconcilerReplacesLostWork(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	_, q := upWithQueues(t, w)
	stream, err := q.js.Stream(t.Context(), string(bus.Work))
	require.NoError(t, err)
	phases := []events.Phase{events.PhaseExecute, events.PhaseSeal, events.PhaseClean, events.PhaseReceipt}
	for _, phase := range phases {
		q.hold(phase)
	}
	id := w.Submit(quickJob)
	for _, phase := range phases {
		subject := bus.WorkQueue(phase).Filter
		w.Eventually("the work is queued", func() bool {
			item, _ := q.Next(t.Context(), bus.Work, subject, 0)
			return item != nil
		})
		require.NoError(t, stream.Purge(t.Context(), jetstream.WithPurgeSubject(subject)))
		q.release(phase)
	}
	assert.Equal(t, 1, requireSucceeds(t, w, id).Attempt)
}

const garbage = "this is no envelope"

func (q *queues) sendGarbage(subject string) {
	q.t.Helper()
	_, err := q.Store(q.t.Context(), &nats.Msg{Subject: subject, Data: []byte(garbage)})
	require.NoError(q.t, err)
}

// awaitDeadLetter returns a subject's letter with an id above after.
func awaitDeadLetter(t *testing.T, w *harness.World, subject string, after uint64) (found events.DeadLetter) {
	w.Eventually("there is a dead letter of "+subject, func() bool {
		letters, err := w.Client().DeadLetters(t.Context())
		require.NoError(t, err)
		for _, found = range letters {
			if found.Subject == subject && found.ID > after {
				return true
			}
		}
		return false
	})
	return found
}

func TestGarbageBecomesADeadLetterAndHarmsNoJob(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	_, q := upWithQueues(t, w)
	id := w.Submit(heldJob)
	w.AwaitHold(1)
	subjects := []string{bus.InboxSubject(ref(id)), "triplane.inbox.nobody", bus.ReportSubject(ref(events.NewID()))}
	for _, phase := range []events.Phase{events.PhaseExecute, events.PhaseSeal, events.PhaseAct, events.PhaseClean, events.PhaseReceipt} {
		subjects = append(subjects, work.Item{Job: ref(id), Phase: phase}.Subject())
	}
	for _, subject := range subjects {
		q.sendGarbage(subject)
	}
	for _, subject := range subjects {
		letter := awaitDeadLetter(t, w, subject, 0)
		assert.Equal(t, garbage, string(letter.Data))
		assert.NotEmpty(t, letter.Error)
	}
	w.Release()
	assert.Equal(t, []int{1, 1}, tries(requireSucceeds(t, w, id)))

	first := awaitDeadLetter(t, w, subjects[0], 0)
	assert.Regexp(t, fmt.Sprintf(`(?m)^%d .* %s `, first.ID, first.Subject), w.Run("dead-letters", "list").OK())
	assert.Contains(t, harness.JSON[[]events.DeadLetter](w.Run("dead-letters", "list", "--json")), first)
	number := strconv.FormatUint(first.ID, 10)
	w.Run("dead-letters", "replay", number).OK()
	awaitDeadLetter(t, w, first.Subject, first.ID) // it is still garbage
	assert.Contains(t, w.Run("dead-letters", "replay", number).Exits(2).Stderr, "no dead letter "+number)
}

func TestAnUnreadableReportFailsItsJobVisibly(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	_, q := upWithQueues(t, w)
	id := w.Submit(heldJob)
	w.AwaitHold(1)
	q.sendGarbage(bus.ReportSubject(ref(id)))

	status := requireEnds(t, w, id, events.Failed, events.ReasonDeadLetter)
	assert.Contains(t, status.Message, awaitDeadLetter(t, w, bus.ReportSubject(ref(id)), 0).Error)
	assert.Equal(t, events.ReasonDeadLetter, w.Evidence(id).Receipt.Outcome.Reason)
	assert.Empty(t, w.Leaks())
}

func TestAReplayedLetterTakesEffect(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	_, q := upWithQueues(t, w)
	id := w.Submit("steps: [{wait_for: go}]")

	// This is what an older scheduler leaves of a request that it cannot read and this one can.
	request, err := events.Encode(events.Request{ID: "one", By: "test", Signal: &events.Signal{Name: "go"}})
	require.NoError(t, err)
	number, err := bus.Publish(t.Context(), q.Bus, "triplane.dead.letter", events.DeadLetter{
		Subject: bus.InboxSubject(ref(id)), Error: events.ErrNewer.Error(), Data: request,
	})
	require.NoError(t, err)

	w.Run("dead-letters", "replay", strconv.FormatUint(number, 10)).OK()
	requireSucceeds(t, w, id)
	assert.Empty(t, harness.JSON[[]events.DeadLetter](w.Run("dead-letters", "list", "--json")))
}
