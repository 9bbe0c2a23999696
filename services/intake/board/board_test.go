package board

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/joblog/archive"
	"github.com/triplane-run/triplane/internal/joblog/logtest"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestCounting(t *testing.T) {
	now := time.Date(2026, 3, 2, 10, 15, 30, 0, time.UTC)
	ended := func(state events.State, ago, took time.Duration) Line {
		return Line{State: state, UpdatedAt: now.Add(-ago), CreatedAt: now.Add(-ago - took)}
	}
	lines := []Line{
		{State: events.Running}, {State: events.Finishing},
		{State: events.Queued, Reason: events.ReasonRegionDown, ID: "alone", CreatedAt: now},
		{State: events.Queued, Reason: events.ReasonExecutorsBusy, ID: "newer", CreatedAt: now},
		{State: events.Queued, Reason: events.ReasonExecutorsBusy, ID: "older", CreatedAt: now.Add(-time.Hour)},
		ended(events.TimedOut, 59*time.Minute+30*time.Second, time.Second),
		ended(events.Failed, 59*time.Minute+31*time.Second, time.Second),
		ended(events.Rejected, -time.Hour, time.Second),
	}
	for n := range 20 {
		line := ended(events.Succeeded, time.Minute, time.Duration(n+1)*time.Second)
		line.QueuedMS = new(int64(n))
		lines = append(lines, line)
	}

	o := count(slices.Values(lines), now, time.Hour)
	assert.Equal(t, []int{3, 2}, []int{o.Queued, o.Running})
	assert.Equal(t, []events.Backlog{
		{Reason: events.ReasonExecutorsBusy, Jobs: 2, Oldest: "older", Since: now.Add(-time.Hour)},
		{Reason: events.ReasonRegionDown, Jobs: 1, Oldest: "alone", Since: now},
	}, o.Queue)
	assert.Equal(t, []int{20, 1, 1}, []int{o.Ended.Succeeded, o.Ended.Failed, o.Ended.Stopped})
	require.Len(t, o.Periods, 60)
	assert.Equal(t, 1, o.Periods[0].Failed, "a period holds its start")
	assert.Nil(t, o.Periods[0].Queueing, "a job that had no executor did not queue")
	assert.Equal(t, 1, o.Periods[59].Stopped, "an end in the future counts as now")
	assert.Equal(t, events.Period{
		Start: now.Add(-90 * time.Second), End: now.Add(-30 * time.Second), Succeeded: 20,
		Latency: &events.Quantiles{MedianMS: 10_000, P95MS: 19_000}, Queueing: &events.Quantiles{MedianMS: 9, P95MS: 18},
	}, o.Periods[58])
}

func TestTheBoardFollowsJobsWhereverTheyGo(t *testing.T) {
	b, files := bustest.Start(t).Connect(), t.TempDir()
	a := archive.New(b, stores.Local(files, t.TempDir()))
	board := New(b, a, events.DefaultTenant)
	overview := func(of *Board) events.Overview {
		of.tidied = time.Time{}
		o, err := of.Overview(t.Context(), Memory)
		require.NoError(t, err)
		return o
	}
	requireCounts := func(waiting, succeeded int, when string) {
		for _, each := range []*Board{board, New(b, a, events.DefaultTenant)} {
			o := overview(each)
			require.Equal(t, []int{waiting, succeeded}, []int{o.Waiting, o.Ended.Succeeded}, when)
			require.Zero(t, o.IncompleteBefore, when)
		}
	}
	waiting := func() events.Ref {
		return events.Ref{Tenant: events.DefaultTenant, ID: logtest.Store(t, b, logtest.Job{State: events.Waiting}).ID}
	}
	requireCounts(0, 0, "at first")

	logtest.Store(t, b, logtest.Job{Ref: events.Ref{Tenant: "other"}})
	old := logtest.Store(t, b, logtest.Job{At: time.Now().Add(-Memory - time.Hour)})
	seen, first, second := logtest.Store(t, b, logtest.Job{}), waiting(), waiting()
	requireCounts(2, 1, "in NATS")
	assert.Len(t, board.lines, 1, "what waits, or ended long ago, takes no line")

	logtest.Archive(t, a, old, seen, logtest.Store(t, b, logtest.Job{Ref: first}))
	requireCounts(1, 2, "once one has ended and been archived unseen")

	logtest.Archive(t, a, logtest.Store(t, b, logtest.Job{Ref: second, At: time.Now().Add(-2 * Memory)}))
	requireCounts(0, 2, "once one has ended too long ago to be read")

	before := b.Conn.Stats().OutMsgs
	_, err := board.ForPeople(t.Context())
	require.NoError(t, err)
	assert.LessOrEqual(t, b.Conn.Stats().OutMsgs-before, uint64(4), "nothing is read twice")

	board.checked, before = 0, b.Conn.Stats().InBytes
	overview(board)
	listing := b.Conn.Stats().InBytes - before
	overview(board)
	assert.Less(t, b.Conn.Stats().InBytes-before-listing, listing, "the jobs are listed only if one may have vanished")

	board.capacity = 1
	o := overview(board)
	assert.Equal(t, 1, o.Ended.Succeeded)
	assert.Equal(t, seen.Ended, o.IncompleteBefore, "with too many")

	require.NoError(t, os.RemoveAll(files))
	assert.NotZero(t, overview(New(b, archive.New(b, stores.Local(files, t.TempDir())), events.DefaultTenant)).IncompleteBefore, "with the archive lost")
}
