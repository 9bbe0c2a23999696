package cleanup

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

type fixture struct {
	*service
	t     *testing.T
	blobs stores.Blobs
}

// named is the blob store of every job.
const named = "eu"

func setup(t *testing.T) fixture {
	t.Parallel()
	b := bustest.Start(t).Connect()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, blob.Marker), nil, 0o600))
	c := &config.Config{Stores: config.Stores{Blobs: map[string]config.Store{named: {Dir: dir}}}}
	files := stores.Open(c, t.TempDir(), t.TempDir())
	return fixture{&service{bus: b, logs: joblog.New(b, files), config: c, stores: files}, t, files.Blobs(named)}
}

var content = []byte("content")

// files makes the buckets of a job that has no log.
func (f fixture) files() events.Ref {
	ref := events.Ref{Tenant: events.DefaultTenant, ID: events.NewID()}
	for _, bucket := range []blob.Bucket{f.blobs.Job(ref), f.blobs.Checkpoints(ref)} {
		_, err := bucket.PutBytes(content)
		require.NoError(f.t, err)
	}
	return ref
}

// job makes a job with files and a grant, whose log is a submission and then the entries.
func (f fixture) job(entries ...events.Entry) job.Job {
	head, err := f.logs.Load(f.t.Context(), f.files())
	require.NoError(f.t, err)
	submission := &events.Submission{Job: contract.Job{}.WithDefaults(), Grants: []string{"key"}, Stores: events.Stores{Blobs: named}}
	for _, e := range append([]events.Entry{{Request: &events.Request{Submit: submission}}}, entries...) {
		e.Revision = head.Revision() + 1
		head, err = f.logs.Append(f.t.Context(), head, &e)
		require.NoError(f.t, err)
	}
	return head.Job
}

func hasFiles(bucket blob.Bucket) bool {
	_, err := bucket.Stat(events.BlobOf(content).Digest)
	return err == nil
}

type left struct{ files, checkpoints bool }

func (f fixture) left(ref events.Ref) left {
	return left{hasFiles(f.blobs.Job(ref)), hasFiles(f.blobs.Checkpoints(ref))}
}

func TestSweepRemovesWhatNoLiveJobOwns(t *testing.T) {
	f := setup(t)
	now, done := time.Now(), events.Position{Phase: events.PhaseDone}
	refused := f.files()
	waiting := f.job(events.Entry{Position: events.Position{Phase: events.PhaseWait}}).Ref
	ended := f.job(events.Entry{Position: done, Cleanup: &events.Cleanup{}}).Ref
	kept := f.job(events.Entry{Position: done, Cleanup: &events.Cleanup{KeptUntil: now.Add(keepFor)}}).Ref
	uploads := f.blobs.Uploads(events.DefaultTenant)
	_, err := uploads.PutBytes(content)
	require.NoError(t, err)

	all, none := left{true, true}, left{}
	for _, stage := range []struct {
		after  time.Duration
		want   map[events.Ref]left
		upload bool
	}{
		{time.Minute, map[events.Ref]left{refused: all, waiting: all, ended: none, kept: {checkpoints: true}}, true},
		{settle + time.Hour, map[events.Ref]left{refused: none, waiting: all, kept: {checkpoints: true}}, true},
		{keepFor + time.Hour, map[events.Ref]left{waiting: all, kept: none}, false},
	} {
		require.NoError(t, f.sweep(t.Context(), now.Add(stage.after)))
		for ref, want := range stage.want {
			assert.Equal(t, want, f.left(ref), "after %s", stage.after)
		}
		assert.Equal(t, stage.upload, hasFiles(uploads), "after %s", stage.after)
	}
}

func TestSweepKeepsTheFilesOfAJobThatItCannotRead(t *testing.T) {
	f := setup(t)
	unreadable, refused := f.files(), f.files()
	_, err := bus.Publish(t.Context(), f.bus, unreadable.LogSubject(), "no entry")
	require.NoError(t, err)

	require.ErrorContains(t, f.sweep(t.Context(), time.Now().Add(keepFor)), unreadable.ID)
	assert.Equal(t, left{true, true}, f.left(unreadable))
	assert.Equal(t, left{}, f.left(refused))
}

func TestSweepKeepsWhatASubmissionMayStillNeed(t *testing.T) {
	f := setup(t)
	queued, again := f.files(), f.files()
	_, err := bus.Publish(t.Context(), f.bus, bus.InboxSubject(queued), events.Request{})
	require.NoError(t, err)
	tenant := filepath.Join(f.config.Stores.Blobs[named].Dir, events.DefaultTenant)
	uploads, history := f.blobs.Uploads(events.DefaultTenant), f.blobs.History(events.DefaultTenant)
	upload, err := uploads.PutBytes(content)
	require.NoError(t, err)
	_, err = history.PutNamed("segment", content)
	require.NoError(t, err)
	for _, folder := range []string{"uploads", "history"} {
		require.NoError(t, os.WriteFile(filepath.Join(tenant, folder, ".draft-1"), content, 0o600))
	}
	require.NoError(t, filepath.WalkDir(tenant, func(path string, _ os.DirEntry, _ error) error {
		return os.Chtimes(path, time.Time{}, time.Now().Add(-2*settle))
	}))
	require.NoError(t, f.blobs.Job(again).Share(uploads, upload.Digest))

	require.NoError(t, f.sweep(t.Context(), time.Now()))
	assert.Equal(t, left{true, true}, f.left(queued))
	assert.Equal(t, left{files: true}, f.left(again))
	assert.NoDirExists(t, filepath.Join(tenant, "checkpoints", again.ID))
	assert.FileExists(t, filepath.Join(tenant, "history", "segment"))
	drafts, _ := filepath.Glob(filepath.Join(tenant, "*", ".draft-*"))
	assert.Empty(t, drafts)
}

func TestAStoreThatIsAwayIsLeftToTheSweep(t *testing.T) {
	f := setup(t)
	fresh := f.job(events.Entry{Time: time.Now().Add(time.Hour)})
	overdue := f.job(events.Entry{Time: time.Now().Add(-patience), Position: events.Position{Phase: events.PhaseDone}})
	dir, elsewhere := f.config.Stores.Blobs[named].Dir, filepath.Join(t.TempDir(), "away")
	require.NoError(t, os.Rename(dir, elsewhere))

	_, err := f.clean(t.Context(), fresh)
	require.ErrorContains(t, err, "away", "it is to be asked again")
	report, err := f.clean(t.Context(), overdue)
	require.NoError(t, err)
	assert.Equal(t, "unconfirmed", report.Cleanup.Workspace)
	assert.Equal(t, []string{"the blob store eu did not confirm that the job's working files are gone"}, report.Cleanup.Unconfirmed)

	require.NoError(t, os.Rename(elsewhere, dir))
	assert.Equal(t, left{true, true}, f.left(overdue.Ref))
	require.NoError(t, f.sweep(t.Context(), time.Now()))
	assert.Equal(t, left{}, f.left(overdue.Ref))
}

func TestCleanAsksEachHostThatDidNotLetGo(t *testing.T) {
	f := setup(t)
	for host, problem := range map[string]string{"clear": "", "littered": "a cgroup is busy"} {
		require.NoError(t, bus.Serve(f.bus, work.SweepSubject(host), func(events.Ref) work.Swept { return work.Swept{Problem: problem} }))
	}
	releasedBy := func(host string, confirmed bool, at time.Time) job.Job {
		return f.job(events.Entry{Attempt: &events.Attempt{Host: host}}, events.Entry{Time: at, Release: &events.Release{Confirmed: confirmed}})
	}
	recently, longAgo := time.Now().Add(time.Hour), time.Now().Add(-patience)

	for _, j := range []job.Job{releasedBy("gone", true, recently), releasedBy("clear", false, recently)} {
		report, err := f.clean(t.Context(), j)
		require.NoError(t, err)
		assert.Equal(t, &events.Cleanup{Sandboxes: "confirmed", Grants: "confirmed", Workspace: "deleted"}, report.Cleanup)
		assert.Equal(t, left{}, f.left(j.Ref))
	}
	for host, cause := range map[string]string{"gone": "no executor answers", "littered": "a cgroup is busy"} {
		_, err := f.clean(t.Context(), releasedBy(host, false, recently))
		require.ErrorContains(t, err, cause, "it is to be asked again")

		report, err := f.clean(t.Context(), releasedBy(host, false, longAgo))
		require.NoError(t, err)
		assert.Equal(t, []string{"unconfirmed", "unconfirmed"}, []string{report.Cleanup.Sandboxes, report.Cleanup.Grants})
		require.Len(t, report.Cleanup.Unconfirmed, 1)
		assert.Contains(t, report.Cleanup.Unconfirmed[0], cause)
	}
}
