package listing

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/joblog/archive"
	"github.com/triplane-run/triplane/internal/joblog/logtest"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
)

type fixture struct {
	*testing.T
	bus     *bus.Bus
	archive *archive.Archive
}

func setup(t *testing.T) fixture {
	t.Parallel()
	b := bustest.Start(t).Connect()
	return fixture{t, b, archive.New(b, stores.Local(t.TempDir(), t.TempDir()))}
}

// page also counts the messages that it took.
func (f fixture) page(q Query) (Page, int) {
	f.Helper()
	q.Tenant = events.DefaultTenant
	before := f.bus.Conn.Stats().OutMsgs
	page, err := List(f.Context(), f.bus, f.archive, q)
	require.NoError(f, err)
	require.LessOrEqual(f, len(page.Jobs), q.Limit)
	return page, int(f.bus.Conn.Stats().OutMsgs - before)
}

// all follows the cursors to the end.
func (f fixture) all(q Query, betweenPages func()) (ids []string) {
	f.Helper()
	for {
		page, _ := f.page(q)
		for _, status := range page.Jobs {
			ids = append(ids, status.ID)
		}
		if page.Next == 0 {
			return ids
		}
		require.True(f, q.Cursor == 0 || page.Next < q.Cursor, "each page must get on")
		q.Cursor = page.Next
		betweenPages()
	}
}

// statuses publishes so many, with no logs.
func (f fixture) statuses(tenant string, n int) {
	for range n {
		ref := events.Ref{Tenant: tenant, ID: events.NewID()}
		_, err := f.bus.Store(f.Context(), &nats.Msg{Subject: ref.StatusSubject(), Data: fmt.Appendf(nil, `{"id":%q,"state":"queued"}`, ref.ID)})
		require.NoError(f, err)
	}
}

func TestEveryFilterPagesThroughNATSAndTheArchive(t *testing.T) {
	f := setup(t)
	const total, archived = 40, 30
	start := time.Now().Add(-time.Hour)
	minute := func(n int) time.Time { return start.Add(time.Duration(n) * time.Minute) }
	var ids []string
	var batch []archive.Record
	for n := range total {
		j := logtest.Job{Name: fmt.Sprint("name", n%3), By: fmt.Sprint("by", n%4), At: minute(n), Labels: map[string]string{"even": fmt.Sprint(n%2 == 0)}}
		j.State = map[int]events.State{1: events.Waiting, 2: events.Failed}[n%9]
		r := logtest.Store(t, f.bus, j)
		if ids = append(ids, r.ID); r.State.Final() && n < archived {
			batch = append(batch, r)
		}
		if n%6 == 5 && n < archived {
			logtest.Archive(t, f.archive, batch...)
			batch = nil
		}
		f.statuses("other", n%3)
	}

	for name, c := range map[string]struct {
		Filter
		chosen func(n int) bool
	}{
		"none":        {Filter{}, func(int) bool { return true }},
		"state":       {Filter{State: events.Failed}, func(n int) bool { return n%9 == 2 }},
		"waiting_for": {Filter{WaitingFor: events.ForSignal}, func(n int) bool { return n%9 == 1 }},
		"name and by": {Filter{Name: "name0", Submitter: "by1"}, func(n int) bool { return n%12 == 9 }},
		"label":       {Filter{Labels: map[string]string{"even": "true"}}, func(n int) bool { return n%2 == 0 }},
		"no label":    {Filter{Labels: map[string]string{"odd": ""}}, func(int) bool { return false }},
		"times":       {Filter{Since: minute(11), Until: minute(18)}, func(n int) bool { return n >= 11 && n < 18 }},
	} {
		var want []string
		for n, id := range slices.Backward(ids) {
			if c.chosen(n) {
				want = append(want, id)
			}
		}
		for _, q := range []Query{{Limit: 1, Effort: 1000}, {Limit: 7, Effort: 1}, {Limit: total, Effort: 10_000}} {
			q.Filter = c.Filter
			assert.Equal(t, want, f.all(q, func() {}), "%s, %d to a page, with the effort %d", name, q.Limit, q.Effort)
		}
	}
}

func TestPagingHoldsWhileJobsArriveAndAreArchived(t *testing.T) {
	f := setup(t)
	var records []archive.Record
	var want []string
	for range 24 {
		records = append(records, logtest.Store(t, f.bus, logtest.Job{}))
		want = slices.Insert(want, 0, records[len(records)-1].ID)
	}
	batches := slices.Collect(slices.Chunk(records, 5))
	assert.Equal(t, want, f.all(Query{Limit: 3, Effort: 1000}, func() {
		f.statuses(events.DefaultTenant, 2)
		if len(batches) > 0 {
			logtest.Archive(t, f.archive, batches[0]...)
			batches = batches[1:]
		}
	}))
}

func TestTheWorkOfAPageIsBounded(t *testing.T) {
	f := setup(t)
	const own = 700
	f.statuses(events.DefaultTenant, own)
	_, alone := f.page(Query{Limit: 50, Effort: 1000})

	nothing := Query{Filter: Filter{Name: "nothing"}, Limit: 50, Effort: 200}
	page, messages := f.page(nothing)
	assert.Empty(t, page.Jobs)
	assert.NotZero(t, page.Next)
	assert.Less(t, messages, nothing.Effort+2*crowd)

	f.statuses("other", 1000)
	f.statuses(events.DefaultTenant, 1)
	page, messages = f.page(Query{Limit: 50, Effort: 1000})
	assert.Len(t, page.Jobs, 50)
	assert.Less(t, messages, alone+crowd+30, "another tenant's jobs are not read")
	assert.Len(t, f.all(Query{Limit: 300, Effort: 1000}, func() {}), own+1)
}

func TestAListReadsOnlyTheFilesItNeedsAndGetsPastALostOne(t *testing.T) {
	f, blobs := setup(t), t.TempDir()
	var ids []string
	for _, word := range []string{"old", "lost", "new"} {
		r := logtest.Store(t, f.bus, logtest.Job{Name: word, By: word, Labels: map[string]string{"is": word}})
		logtest.Archive(t, archive.New(f.bus, stores.Local(blobs, t.TempDir())), r)
		ids = append(ids, r.ID)
	}
	files, err := filepath.Glob(filepath.Join(blobs, "*", "history", "*"))
	require.NoError(t, err)
	require.NoError(t, os.Remove(files[1]))
	f.archive = archive.New(f.bus, stores.Local(blobs, t.TempDir()))

	assert.Equal(t, []string{ids[2], ids[0]}, f.all(Query{Limit: 1, Effort: 1000}, func() {}))
	page, _ := f.page(Query{Limit: 5, Effort: 1000})
	assert.True(t, page.Incomplete)
	page, _ = f.page(Query{Limit: 1, Effort: 1000})
	assert.False(t, page.Incomplete, "the page ends above the lost file")
	for _, filter := range []Filter{{Name: "old"}, {Submitter: "old"}, {Labels: map[string]string{"is": "old"}}} {
		page, _ := f.page(Query{Filter: filter, Limit: 5, Effort: 1000})
		assert.Len(t, page.Jobs, 1)
		assert.False(t, page.Incomplete, "%+v has no need of the lost file", filter)
	}
}

func TestSearchFindsEachWordAnywhere(t *testing.T) {
	job := events.Status{ID: "engid3inl335ctdnipzl", Name: "Fix-Rounding", SubmittedBy: "token:ci", Labels: map[string]string{"team": "shop"}}
	for words, found := range map[string]bool{"": true, "ROUND": true, "engid3": true, "team=sh token:ci fix": true, "fix search": false, "team=ci": false} {
		assert.Equal(t, found, Filter{Search: strings.Fields(words)}.admits(job), words)
	}
}

func TestOpenChoosesTheJobsThatStillTakeCommands(t *testing.T) {
	open := Filter{Open: true}
	for _, state := range events.States {
		assert.Equal(t, !state.Final(), open.admits(events.Status{State: state, Open: &events.OpenStatus{}}), state)
		assert.False(t, open.admits(events.Status{State: state, Open: &events.OpenStatus{Closed: true}}), state)
		assert.False(t, open.admits(events.Status{State: state}), state)
	}
	assert.False(t, open.admitsFinal(), "the archive is not read")
}
