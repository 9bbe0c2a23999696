package history

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

// views is all that a caller can read of a job.
func views(w *harness.World, id string) []string {
	return []string{
		w.Run("status", id, "--json").OK(), w.Run("history", id, "--json").OK(), w.Run("history", id, "--follow").OK(),
		w.Run("logs", id).OK(), w.Run("list", "--json").OK(), w.Evidence(id).File("receipt.dsse.json"),
	}
}

func TestAnArchivedJobStaysWholeAndStaysEnded(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	server := w.Up()
	id := w.RunJob(keyed("report")).ID
	w.AwaitListed(id)
	before := views(w, id)
	server.Stop()
	w.Configure(archiveAtOnce)
	server = w.Up(listening...)
	b := w.Bus()
	awaitArchived(t, w, b, id)
	assert.Equal(t, before, views(w, id))

	assert.Equal(t, id, w.Submit(keyed("report")), "its key still names it")
	w.Write("other.yaml", keyed("report")+"env: {A: b}\n")
	assert.Contains(t, w.Run("submit", "other.yaml").Exits(2).Stderr, id)
	assert.Contains(t, w.Run("cancel", id).Exits(2).Stderr, "too late")

	// Each kind of message that the job ever had comes once more.
	log, err := w.Client().History(t.Context(), id)
	require.NoError(t, err)
	_, err = bus.Publish(t.Context(), b, bus.InboxSubject(refOf(id)), log[0].Request)
	require.NoError(t, err)
	_, err = bus.Publish(t.Context(), b, bus.ReportSubject(refOf(id)), work.Report{Turn: 1})
	require.NoError(t, err)
	item := work.Item{Job: refOf(id), Phase: events.PhaseReceipt, Turn: log[len(log)-1].Position.Turn}
	_, err = bus.Publish(t.Context(), b, item.Subject(), item)
	require.NoError(t, err)
	require.NoError(t, b.SetTimer(t.Context(), refOf(id), time.Now()))
	statuses, err := b.End(t.Context(), bus.Statuses)
	require.NoError(t, err)
	for _, queue := range []bus.Stream{bus.Inbox, bus.Work, bus.Reports, bus.Timers} {
		bustest.AwaitEmpty(t, b, queue)
	}
	assert.False(t, inNATS(t, b, id))
	end, err := b.End(t.Context(), bus.Statuses)
	require.NoError(t, err)
	assert.Equal(t, statuses, end, "no status was published")
	assert.Equal(t, before, views(w, id))

	again := harness.JSON[events.Status](w.Run("retry", id, "--json")).ID
	succeeds(t, w, again)
	awaitArchived(t, w, b, again)
	assert.Equal(t, again, w.Submit(keyed("report")), "the key has moved on to the retry")

	// NATS is lost, and the stores are not.
	server.Stop()
	require.NoError(t, os.RemoveAll(filepath.Join(w.Data, "nats")))
	w.Run("restore", "--from-stores").OK()
	server = w.Up(listening...)
	assert.Equal(t, again, w.Submit(keyed("report")))
	later := w.RunJob(keyed("later")).ID
	awaitArchived(t, w, w.Bus(), later)
	assert.Equal(t, []string{later, again, id}, ids(list(w)))

	// So is a file of the archive.
	server.Stop()
	w.Sh(w.Data, "rm blobs/default/history/00000001-*")
	server = w.Up()
	assert.Equal(t, []string{later, again}, ids(list(w)))
	assert.Contains(t, w.Run("list").Exits(0).Stderr, "incomplete")
	server.Stop()
	require.NoError(t, os.RemoveAll(filepath.Join(w.Data, "nats")))
	assert.Contains(t, w.Run("restore", "--from-stores").Exits(2).Stderr, "1 of the 3 batches")
	assert.Contains(t, w.Run("restore", "--from-stores", "--allow-missing").Exits(0).Stderr, "1 of the 3 batches")
}

func TestOnlyAFinalJobThatNothingKeepsExpires(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	server := w.Up()
	waiting := w.Submit("steps: [{name: pause, wait_for: go}]")
	held := w.RunJob(keyed("held")).ID
	w.Run("evidence", "hold", held, "--reason", "audit").OK()
	kept := w.RunJob("agent_compute_contract: {cleanup: {delete_ephemeral_workspace: false}}\n" + keyed("kept")).ID
	old := w.RunJob(keyed("old")).ID
	output := w.Run("logs", old).OK()
	server.Stop()

	w.Configure("history: {expire_after: 1s}")
	w.Up()
	expires := func(id string) {
		w.Eventually(id+" expires", func() bool {
			jobs, err := w.Client().List(t.Context(), client.Filter{})
			require.NoError(t, err)
			return !slices.Contains(ids(jobs), id)
		})
		assert.Contains(t, w.Run("status", id).Exits(2).Stderr, "expired")
	}
	expires(old)
	assert.ElementsMatch(t, []string{waiting, held, kept}, ids(list(w)))

	// It waits, so as to outlast the look at it.
	fresh := w.Submit("idempotency_key: old\nsteps: [{name: greet, run: echo new}, {name: pause, wait_for: go}]")
	assert.NotEqual(t, old, fresh, "the key is free, and the id is not")
	w.Run("signal", fresh, "go").OK()
	w.Run("evidence", "release", held).OK()
	expires(fresh)
	expires(held)
	assert.Equal(t, "new\n", w.Evidence(fresh).File("logs/greet.stdout"))
	assert.Equal(t, output, w.Evidence(old).File("logs/greet.stdout"))
	assert.ElementsMatch(t, []string{waiting, kept}, ids(list(w)))
}
