package drive

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// rig has one drive, d, which its jobs write at /data.
type rig struct {
	Registry
	t    *testing.T
	jobs map[string]job.Job
}

const driveID = "id"

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{Registry{bustest.Start(t).Connect(), stores.Local(t.TempDir(), t.TempDir()), events.DefaultTenant}, t, map[string]job.Job{}}
	request := events.DriveRequest{Name: "d", Size: 64 * contract.KiB, ExpireAfter: contract.Duration(time.Hour)}
	_, err := r.Create(t.Context(), events.Drive{DriveRequest: request, ID: driveID, CreatedAt: time.Now()}, "", func(int) error { return nil })
	require.NoError(t, err)
	return r
}

func (r *rig) load(_ context.Context, ref events.Ref) (job.Job, error) { return r.jobs[ref.ID], nil }

func (r *rig) submit() job.Job {
	spec := contract.Job{}.WithDefaults()
	spec.Contract.Execution.Drives = []contract.Drive{{Name: "d", Path: "/data", Mode: contract.Write}}
	submission := &events.Submission{Job: spec, Drives: map[string]string{"d": driveID}}
	j := job.Job{Ref: events.Ref{Tenant: r.Tenant, ID: events.NewID()}}.With(&events.Entry{Request: &events.Request{Submit: submission}})
	r.jobs[j.ID] = j
	return j
}

// run returns a job that holds the drive, whose step left these entries, and that is about to be saved.
func (r *rig) run(entries ...layer.Entry) job.Job {
	j := r.submit()
	waitsFor, err := r.Claim(r.t.Context(), r.load, j)
	require.NoError(r.t, err)
	require.Empty(r.t, waitsFor)
	mounted, err := r.Mount(r.t.Context(), &config.Config{}, j, 0)
	require.NoError(r.t, err)
	checkpoint, err := r.Stores.Checkpoints(j.Ref, events.Stores{}).Write(func(to io.Writer) error {
		w := layer.NewWriter(to)
		for _, e := range entries {
			require.NoError(r.t, w.Add(e, strings.NewReader(strings.Repeat("x", int(e.Size)))))
		}
		return w.Close()
	})
	require.NoError(r.t, err)
	return j.With(&events.Entry{Start: &events.Start{Drives: mounted}}).
		With(&events.Entry{Run: &events.Run{Stage: events.StageStep, Checkpoint: checkpoint}, Position: events.Position{Saving: events.SaveEnd}})
}

func (r *rig) save(j job.Job) events.SavedDrive {
	saved, err := r.Save(r.t.Context(), &config.Config{}, j, false)
	require.NoError(r.t, err)
	return saved[0]
}

func (r *rig) finish(j job.Job) events.SavedDrive {
	saved := r.save(j)
	require.NoError(r.t, r.Release(r.t.Context(), j.ID))
	return saved
}

func (r *rig) paths() (paths []string) {
	t, err := r.Read(r.t.Context())
	require.NoError(r.t, err)
	record := t.Drives[0]
	require.NoError(r.t, stored(version(r.files(record), record.Drive.Version), record.Content).Walk(func(e layer.Entry, _ io.Reader) error {
		paths = append(paths, e.Path)
		return nil
	}))
	return paths
}

func file(path string) layer.Entry {
	return layer.Entry{Path: path, Kind: layer.File, Size: 1}
}

func TestADriveTakesOnlyWhatLiesBeneathItsPath(t *testing.T) {
	r := newRig(t)
	r.finish(r.run(file("/data/kept"), file("/data/dir/gone"), file("/database"), file("/workspace/data/x")))
	saved := r.finish(r.run(
		layer.Entry{Path: "/data", Kind: layer.Symlink, Target: "/etc"}, layer.Entry{Path: "/data", Kind: layer.Deleted},
		layer.Entry{Path: "/data/dir", Kind: layer.Deleted}, layer.Entry{Path: "/data/never", Kind: layer.Deleted},
	))
	assert.Equal(t, []string{"/kept"}, r.paths())
	assert.Equal(t, 1, saved.Deleted)

	var small []layer.Entry
	for _, name := range "abcdefghijklmnop" {
		small = append(small, file("/data/"+string(name)))
	}
	assert.Contains(t, r.finish(r.run(small...)).Problem, "its files need 68KiB, and its size is 64KiB")
	assert.Equal(t, []string{"/kept"}, r.paths())
}

func TestASaveMayBeRepeatedAndALateOneChangesNothing(t *testing.T) {
	r := newRig(t)
	first := r.run(file("/data/first"))
	assert.Equal(t, r.save(first), r.finish(first))
	r.finish(r.run(file("/data/second")))

	_, err := r.Claim(t.Context(), r.load, first) // as a worker would that had stalled in the first phase
	require.NoError(t, err)
	_, err = r.Save(t.Context(), &config.Config{}, first, false)
	require.ErrorContains(t, err, "is over")
	assert.Equal(t, []string{"/first", "/second"}, r.paths())

	waitsFor, err := r.Claim(t.Context(), r.load, r.submit())
	require.NoError(t, err)
	assert.Contains(t, waitsFor, first.ID)
}

func TestTheClaimOfAJobThatHasEndedIsVoid(t *testing.T) {
	r := newRig(t)
	ended := r.run()
	r.jobs[ended.ID] = ended.With(&events.Entry{Cleanup: &events.Cleanup{}})
	r.run()
}

func TestTheSweepRemovesWhatNoDriveNeeds(t *testing.T) {
	r := newRig(t)
	r.finish(r.run(file("/data/f")))
	store := r.Stores.Blobs("")
	_, err := store.Drives(r.Tenant).In("orphan", "1").PutBytes([]byte("left by a crash"))
	require.NoError(t, err)
	sweep := func(after time.Duration) []string {
		now := time.Now().Add(after)
		require.NoError(t, r.Sweep(t.Context(), r.load, store, now, now.Add(-time.Minute)))
		ids, err := store.Drives(r.Tenant).Names("")
		require.NoError(t, err)
		return ids
	}
	assert.Equal(t, []string{driveID, "orphan"}, sweep(0))
	holder := r.run()
	assert.Equal(t, []string{driveID}, sweep(2*time.Hour))
	assert.Equal(t, []string{"/f"}, r.paths())
	r.finish(holder)
	assert.Empty(t, sweep(2*time.Hour))
	_, err = r.Claim(t.Context(), r.load, r.submit())
	assert.ErrorContains(t, err, "was removed, or has expired")
}

// A backup that has copied the record of the old version must still find its files.
func TestAReplacedVersionStaysUntilItsWriterIsCleanedUp(t *testing.T) {
	r := newRig(t)
	r.finish(r.run(file("/data/first")))
	writer, store := r.run(file("/data/second")), r.Stores.Blobs("")
	r.save(writer)
	require.NoError(t, r.Sweep(t.Context(), r.load, store, time.Now(), time.Now()))
	versions := func() []string {
		names, err := store.Drives(r.Tenant).In(driveID).Names("")
		require.NoError(t, err)
		return names
	}
	assert.Equal(t, []string{"1", "2"}, versions())
	require.NoError(t, r.Release(t.Context(), writer.ID))
	assert.Equal(t, []string{"2"}, versions())
}
