package joblog_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/joblog/archive"
	"github.com/triplane-run/triplane/internal/joblog/logtest"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
)

// deployment is a NATS server and a blob store, which any number of processes share.
type deployment struct {
	*testing.T
	bus   *bus.Bus
	blobs string
}

func deploy(t *testing.T) deployment {
	t.Parallel()
	return deployment{t, bustest.Start(t).Connect(), t.TempDir()}
}

// process remembers nothing yet.
func (d deployment) process() *joblog.Log {
	return joblog.New(d.bus, stores.Local(d.blobs, d.TempDir()))
}

func refOf(id string) events.Ref { return events.Ref{Tenant: events.DefaultTenant, ID: id} }

func (d deployment) load(l *joblog.Log, id string) joblog.Head {
	d.Helper()
	head, err := l.Load(d.Context(), refOf(id))
	require.NoError(d, err)
	return head
}

func (d deployment) files() []string {
	files, err := filepath.Glob(filepath.Join(d.blobs, "*", "history", "*"))
	require.NoError(d, err)
	return files
}

func (d deployment) expire(spared string) {
	d.Helper()
	require.NoError(d, d.process().Archive().Expire(d.Context(), events.DefaultTenant, archive.Expiry{
		Before: time.Now().Add(time.Hour), Proceed: func() error { return nil },
		Keep: func(r archive.Record) (bool, error) { return r.ID == spared, nil },
	}))
}

func TestAReaderWhoSawAJobUnfinishedFindsItInTheArchive(t *testing.T) {
	d := deploy(t)
	reader, j := d.process(), logtest.Job{Ref: refOf(events.NewID()), At: time.Now()}
	_, err := reader.Append(t.Context(), d.load(reader, j.ID), j.Entries()[0])
	require.NoError(t, err)
	record := logtest.Store(t, d.bus, j)
	whole := d.load(d.process(), j.ID)
	logtest.Archive(t, d.process().Archive(), record)

	for _, stream := range []bus.Stream{bus.JobLog, bus.Statuses} {
		left, err := d.bus.Next(t.Context(), stream, ">", 0)
		require.NoError(t, err)
		assert.Nil(t, left, stream)
	}
	head := d.load(reader, j.ID)
	assert.True(t, head.Archived)
	assert.Equal(t, whole.Job, head.Job)
	other, err := reader.Load(t.Context(), events.Ref{Tenant: "other", ID: j.ID})
	require.NoError(t, err)
	assert.False(t, other.Exists(), "another tenant's index is its own")
}

func TestAWriterThatStoodStillDoesNotBeginAPurgedLogAgain(t *testing.T) {
	d := deploy(t)
	late, j := d.process(), logtest.Job{Ref: refOf(events.NewID())}
	unborn := d.load(late, j.ID)
	logtest.Archive(t, d.process().Archive(), logtest.Store(t, d.bus, j))

	_, err := late.Append(t.Context(), unborn, j.Entries()[0])
	require.ErrorIs(t, err, bus.ErrConflict)
	for _, l := range []*joblog.Log{late, d.process()} {
		assert.Equal(t, events.PhaseDone, d.load(l, j.ID).Phase)
	}

	d.expire("")
	head := d.load(late, j.ID)
	assert.True(t, head.Expired)
	assert.False(t, head.Exists())
	_, err = late.Append(t.Context(), head, j.Entries()[0])
	require.ErrorContains(t, err, "its log is closed")
}

func TestOnlyAnArchivedJobNeedsItsFile(t *testing.T) {
	d := deploy(t)
	archived := logtest.Store(t, d.bus, logtest.Job{})
	logtest.Archive(t, d.process().Archive(), archived)
	live := logtest.Store(t, d.bus, logtest.Job{})
	file := d.files()[0]
	require.NoError(t, errors.Join(os.Remove(file), os.WriteFile(file, []byte("something else"), 0o600)))

	l := d.process()
	assert.True(t, d.load(l, live.ID).Exists())
	assert.False(t, d.load(l, events.NewID()).Exists())
	_, err := l.Load(t.Context(), refOf(archived.ID))
	refusal, ok := errors.AsType[*events.Error](err)
	require.True(t, ok, "a job that cannot be read must not pass for one that never was: %v", err)
	assert.Equal(t, events.Damaged, refusal.Code)
}

func TestOneOfTwoBatchesGetsTheNumberAndAnyWriterFinishesIt(t *testing.T) {
	d := deploy(t)
	first, second := logtest.Store(t, d.bus, logtest.Job{}), logtest.Store(t, d.bus, logtest.Job{})
	none, err := d.process().Archive().Settle(t.Context(), events.DefaultTenant)
	require.NoError(t, err)
	require.NoError(t, d.process().Archive().Add(t.Context(), none, map[string][]archive.Record{"": {first}}))
	for _, rival := range [][]archive.Record{{first}, {first, second}} {
		require.ErrorIs(t, d.process().Archive().Add(t.Context(), none, map[string][]archive.Record{"": rival}), bus.ErrConflict)
	}
	assert.Len(t, d.files(), 1)
	assert.False(t, d.load(d.process(), first.ID).Archived)

	last, err := d.process().Archive().Settle(t.Context(), events.DefaultTenant)
	require.NoError(t, err)
	assert.Equal(t, first.Sequence, last.Through)
	assert.True(t, d.load(d.process(), first.ID).Archived)
	assert.False(t, d.load(d.process(), second.ID).Archived)
}

func TestTheIndexIsRebuiltFromTheFiles(t *testing.T) {
	d := deploy(t)
	var ids []string
	for range 2 {
		// The first two letters put them in one message of the index.
		var batch []archive.Record
		for range 3 {
			ids = append(ids, "aa"+events.NewID()[2:])
			batch = append(batch, logtest.Store(t, d.bus, logtest.Job{Ref: refOf(ids[len(ids)-1])}))
		}
		logtest.Archive(t, d.process().Archive(), batch...)
	}
	d.expire(ids[4])
	assert.Len(t, d.files(), 2, "each file was replaced")

	d.bus = bustest.Start(t).Connect()
	l := d.process()
	last, err := l.Archive().Rebuild(t.Context(), events.DefaultTenant, []string{""})
	require.NoError(t, err)
	assert.Equal(t, 2, last.Number)
	for _, id := range ids {
		head := d.load(l, id)
		assert.Equal(t, []bool{id == ids[4], id != ids[4]}, []bool{head.Archived, head.Expired})
	}
}
