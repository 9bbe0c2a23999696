package joblog_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/joblog/archive"
	"github.com/triplane-run/triplane/internal/joblog/logtest"
	"github.com/triplane-run/triplane/internal/safepack"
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

func (d deployment) expire(spared ...string) {
	d.Helper()
	require.NoError(d, d.process().Archive().Expire(d.Context(), events.DefaultTenant, archive.Expiry{
		Before: time.Now().Add(time.Hour), Proceed: func() error { return nil },
		Keep: func(r archive.Record) (bool, error) { return slices.Contains(spared, r.ID), nil },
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

	d.expire()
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
	survey, err := l.Archive().Survey(events.DefaultTenant)
	require.NoError(t, err)
	assert.Empty(t, survey.Missing)
	last, err := l.Archive().Rebuild(t.Context(), survey)
	require.NoError(t, err)
	assert.Equal(t, 2, last.Number)
	for _, id := range ids {
		head := d.load(l, id)
		assert.Equal(t, []bool{id == ids[4], id != ids[4]}, []bool{head.Archived, head.Expired})
	}
}

// archived stores a batch of so many jobs.
func (d deployment) archived(jobs int) (ids []string) {
	var batch []archive.Record
	for range jobs {
		r := logtest.Store(d.T, d.bus, logtest.Job{})
		batch, ids = append(batch, r), append(ids, r.ID)
	}
	logtest.Archive(d.T, d.process().Archive(), batch...)
	return ids
}

func (d deployment) isExpired(id string) bool {
	place, err := d.process().Archive().Find(d.Context(), refOf(id))
	require.NoError(d, err)
	return place.Expired()
}

func TestARestoredCatalogFindsTheFilesThatExpiryHasReplaced(t *testing.T) {
	d := deploy(t)
	ids := d.archived(3)
	restored := deployment{t, bustest.Start(t).Connect(), d.blobs}
	require.NoError(t, d.bus.Each(t.Context(), bus.Archive, ">", 0, func(msg *jetstream.RawStreamMsg) bool {
		_, err := restored.bus.Store(t.Context(), &nats.Msg{Subject: msg.Subject, Data: msg.Data})
		return assert.NoError(t, err)
	}))
	d.expire(ids[1:]...)
	d.expire(ids[2])

	assert.True(t, restored.load(restored.process(), ids[0]).Expired)
	assert.True(t, restored.load(restored.process(), ids[2]).Archived)
	restored.expire(ids[2])
	assert.True(t, restored.isExpired(ids[0]), "the index has caught up")
	assert.True(t, restored.load(restored.process(), ids[2]).Archived)
	assert.Len(t, d.files(), 1)
}

func TestTheJobsOfALostFileExpireOnceAllOfThemMay(t *testing.T) {
	d := deploy(t)
	ids := d.archived(2)
	require.NoError(t, os.Remove(d.files()[0]))
	later := d.archived(1)[0]

	d.expire(ids[0], later)
	assert.False(t, d.isExpired(ids[1]))
	d.expire(later)
	assert.True(t, d.isExpired(ids[0]) && d.isExpired(ids[1]))
	assert.True(t, d.load(d.process(), later).Archived)

	d.bus = bustest.Start(t).Connect()
	survey, err := d.process().Archive().Survey(events.DefaultTenant)
	require.NoError(t, err)
	_, err = d.process().Archive().Rebuild(t.Context(), survey)
	require.NoError(t, err)
	assert.True(t, d.isExpired(ids[0]), "its id is still taken")
}

func TestASurveySaysWhatIsMissing(t *testing.T) {
	d := deploy(t)
	d.archived(1)
	kept := d.archived(1)[0]
	with := func(dir string) *archive.Archive {
		require.NoError(t, os.WriteFile(filepath.Join(dir, ".triplane-store"), nil, 0o600))
		c := &config.Config{Stores: config.Stores{Blobs: map[string]config.Store{"eu": {Dir: dir}}}}
		return archive.New(d.bus, stores.Open(c, d.blobs, t.TempDir()))
	}
	whole := with(t.TempDir())
	last, err := whole.Settle(t.Context(), events.DefaultTenant)
	require.NoError(t, err)
	require.NoError(t, whole.Add(t.Context(), last, map[string][]archive.Record{"eu": {logtest.Store(t, d.bus, logtest.Job{Store: "eu"})}}))
	survey := func(a *archive.Archive) archive.Survey {
		s, err := a.Survey(events.DefaultTenant)
		require.NoError(t, err)
		return s
	}
	require.NoError(t, os.WriteFile(filepath.Join(d.blobs, "default", "history", "20260101-notes.txt"), nil, 0o600))
	assert.Empty(t, survey(whole).Missing, "a stray file is no batch")
	for _, a := range []*archive.Archive{d.process().Archive(), with(t.TempDir())} {
		assert.Equal(t, []string{"all that was in the blob store eu for the tenant default"}, survey(a).Missing)
	}

	require.NoError(t, os.Remove(d.files()[0]))
	d.bus = bustest.Start(t).Connect()
	l := d.process()
	assert.Contains(t, survey(l.Archive()).Missing, "1 of the 2 batches for the tenant default")
	_, err = l.Archive().Rebuild(t.Context(), survey(l.Archive()))
	require.NoError(t, err)
	assert.True(t, d.load(l, kept).Archived)
	d.expire()
	assert.True(t, d.isExpired(kept), "expiry gets past the gap")
}

func TestAJobLargerThanAnyMessageIsArchived(t *testing.T) {
	d := deploy(t)
	r := logtest.Store(t, d.bus, logtest.Job{})
	r.Log = append(r.Log, slices.Repeat([][]byte{make([]byte, 1<<20)}, safepack.MaxSize>>20)...)
	a := d.process().Archive()
	logtest.Archive(t, a, r)
	place, err := a.Find(t.Context(), refOf(r.ID))
	require.NoError(t, err)
	assert.True(t, place.Known())
}

func TestADamagedIndexIsAnErrorAndNoMissingJob(t *testing.T) {
	d := deploy(t)
	id := d.archived(1)[0]
	row := id[2:] + "\x00\x00\x00\x01\x00\x07" // the first batch, which has no part 7
	for shard, want := range map[string]string{row: "lacks part 7", row[:20]: "index is damaged"} {
		_, err := bus.Publish(t.Context(), d.bus, "triplane.archive.default.ids."+id[:2], []byte(shard))
		require.NoError(t, err)
		_, err = d.process().Load(t.Context(), refOf(id))
		require.ErrorContains(t, err, want)
	}
}
