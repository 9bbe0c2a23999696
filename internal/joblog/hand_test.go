package joblog

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestTheStreamOutranksALogThatCameWithATurn(t *testing.T) {
	t.Parallel()
	b, files := bustest.Start(t).Connect(), stores.Local(t.TempDir(), t.TempDir())
	scheduler, worker := New(b, files), New(b, files)
	seen := make(chan string, 8)
	bustest.Go(t, func(ctx context.Context) error {
		return worker.Work(ctx, events.PhaseSeal, 1, func(_ context.Context, j job.Job) (*work.Report, error) {
			seen <- j.Log[len(j.Log)-1].Type
			return &work.Report{Seal: &events.Seal{}}, nil
		})
	})
	hand := func(head Head) (report *work.Report) {
		require.Eventually(t, func() (handled bool) {
			report, handled = scheduler.Hand(t.Context(), head, work.Item{Job: ref, Phase: head.Phase, Turn: head.Turn})
			return handled
		}, bustest.Patience, time.Millisecond)
		return report
	}
	add(t, scheduler, "first")
	first := load(t, scheduler)
	assert.Equal(t, &work.Report{Turn: 1, Seal: &events.Seal{}}, hand(first))
	assert.Equal(t, "first", bustest.Receive(t, seen))

	add(t, scheduler, "second")
	assert.Nil(t, hand(first), "the job has left that turn behind")

	// Intake may store a turn, to replay a dead letter, so a log that comes from the queue counts for nothing.
	second := load(t, scheduler)
	forged, err := events.Encode(next(first, "not in the stream"))
	require.NoError(t, err)
	other := &work.Log{Entries: [][]byte{first.stored[0], forged}, Sequence: second.sequence}
	item := work.Item{Job: ref, Phase: second.Phase, Turn: second.Turn, Log: other}
	_, err = bus.Publish(t.Context(), b, item.Subject(), item)
	require.NoError(t, err)
	assert.Equal(t, "second", bustest.Receive(t, seen))
}

func TestAnAdoptedLogIsTheSendersWhateverWasKnownBefore(t *testing.T) {
	t.Parallel()
	b, files := bustest.Start(t).Connect(), stores.Local(t.TempDir(), t.TempDir())
	scheduler, worker := New(b, files), New(b, files)
	adopt := func(log *work.Log) []string {
		head, adopted := worker.Adopt(ref, log)
		require.True(t, adopted)
		return kinds(head)
	}
	add(t, scheduler, "first")
	short := load(t, scheduler)
	add(t, scheduler, "second")
	long := load(t, scheduler).Copy()
	other, err := events.Encode(next(short, "other"))
	require.NoError(t, err)

	assert.Equal(t, []string{"first"}, adopt(short.Copy()))
	assert.Equal(t, []string{"first", "second"}, adopt(long))
	assert.Equal(t, []string{"first"}, adopt(short.Copy()))
	assert.Equal(t, []string{"first", "other"}, adopt(&work.Log{Entries: [][]byte{long.Entries[0], other}}))
	assert.Equal(t, []string{"first", "second"}, adopt(long))
	_, adopted := worker.Adopt(ref, &work.Log{Entries: long.Entries[1:]})
	assert.False(t, adopted, "it lacks its start")

	for range copiedEntries {
		add(t, scheduler, "more")
	}
	assert.Nil(t, load(t, scheduler).Copy())
	assert.Len(t, load(t, worker).Log, copiedEntries+2)
}
