package drives

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestADriveOutlivesItsJobs(t *testing.T) {
	t.Parallel()
	harness.EachUser(t, func(t *testing.T, w *harness.World) {
		w.Up()
		outlives(t, w)
		assert.Len(t, stored(t, w, "drives/*/*/*"), 1, "only the latest version is stored")
		assert.Contains(t, w.Run("drive", "ls").OK(), "cache")
		w.Run("drive", "rm", "cache").OK()
		assert.Empty(t, list(w))
		assert.Empty(t, stored(t, w, "drives/*"))
		create(w, "cache")
		assert.Empty(t, prints(t, w, reads("cache")+step("ls -A /data")), "a new drive has nothing of the one whose name it took")
		assert.Empty(t, w.Leaks())
	})
}

// outlives takes a drive through three jobs.
func outlives(t *testing.T, w *harness.World) {
	create(w, "cache")
	mount := func(path, mode string) string {
		return plane("drives: [{name: cache, path: " + path + ", mode: " + mode + "}]")
	}
	first := succeeds(t, w, mount("/data", "write")+step(
		`cd /data; mkdir -p a/b old; echo one >a/b/f; echo x >old/x; printf 'echo ran' >tool; chmod +x tool; ln -s /etc/passwd link; echo own >/workspace/w`))
	assert.Equal(t, 1, first.Diff.Files, "a drive is in no diff")
	second := succeeds(t, w, mount("/tmp/home/.cache", "write")+step(`cd ~/.cache; echo two >>a/b/f; rm -r old`))
	assert.Equal(t, "a\nlink\ntool\none\ntwo\nran\n/etc/passwd\nread-only\n",
		prints(t, w, mount("/mnt/elsewhere", "read")+step(`cd /mnt/elsewhere; ls; cat a/b/f; ./tool; readlink link; touch new 2>/dev/null || echo read-only`)))

	now := events.DriveVersion{Version: 2, WrittenBy: second.ID, Used: 16}
	assert.Equal(t, now, drive(t, w, "cache").DriveVersion)
	before, evidence := w.Evidence(first.ID).Receipt.Drives[0], w.Evidence(second.ID)
	found, left := evidence.Run.Inputs.Drives[0], evidence.Receipt.Drives[0]
	assert.Equal(t, events.DriveVersion{Version: 1, WrittenBy: first.ID, Used: 14}, found.DriveVersion)
	assert.Equal(t, before.Content, found.Content)
	assert.Equal(t, events.SavedDrive{Name: "cache", DriveVersion: now, Content: left.Content, Written: 1, Deleted: 1}, left)
}

func TestADriveKeepsTheWorkOfFinishedCommandsWithinItsSize(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	create(w, "d")
	id := w.Submit(writes("d") + "steps: [{run: echo kept >/data/a}, {run: echo lost >/data/b; exit 1}]")
	ends(t, w, id, events.Failed, events.ReasonStepFailed)

	full := ends(t, w, w.Submit(writes("d")+step("head -c 2000000 /dev/zero >/data/big")), events.Failed, events.ReasonOutOfDisk)
	assert.Contains(t, full.Message, "a drive")
	sparse := w.Await(w.Submit(writes("d")+step("truncate -s 2M /data/big")), harness.Final)
	assert.Equal(t, events.Failed, sparse.State, "a file with holes would not fit the next time")

	assert.Equal(t, "a\n", prints(t, w, writes("d")+step("ls /data")))
	assert.Equal(t, events.DriveVersion{Version: 1, WrittenBy: id, Used: 5}, drive(t, w, "d").DriveVersion, "a job that changes nothing makes no version")
}

func TestChecksSeeADriveAsSetupLeftIt(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	create(w, "d")
	succeeds(t, w, writes("d")+step("echo earlier >/data/f"))
	job := writes("d") + step("echo step >>/data/f") + `
setup: [{run: echo setup >>/data/f}]
checks: [{name: one, run: cat /data/f; echo check >>/data/f}, {name: two, run: cat /data/f}]`
	id := succeeds(t, w, job).ID
	assert.Equal(t, "earlier\nsetup\n", output(w, id, "one"))
	assert.Equal(t, "earlier\nsetup\n", output(w, id, "two"))
	assert.Contains(t, w.Evidence(id).Risks(), "checks_saw_drive")
	assert.Equal(t, "earlier\nsetup\nstep\n", prints(t, w, reads("d")+step("cat /data/f")))
	assert.Contains(t, w.Run("explain", w.Write("job.yaml", job)).OK(), "the checks can read the drive d")
}

func TestADriveThatIsDamagedIsNeverAnEmptyOne(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	create(w, "d")
	succeeds(t, w, writes("d")+step("echo precious >/data/f"))
	file := stored(t, w, "drives/*/*/*")[0]
	require.NoError(t, os.Remove(file))
	assert.Contains(t, ends(t, w, w.Submit(writes("d")+step("true")), events.Failed, events.ReasonDriveUnavailable).Message, "gone or damaged")
	w.Write(file, "other bytes")
	ends(t, w, w.Submit(reads("d")+step("true")), events.Failed, events.ReasonDriveUnavailable)
	w.Run("drive", "rm", "d").OK()
}

func TestABackupHasTheDrives(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	server := w.Up()
	create(w, "d")
	succeeds(t, w, writes("d")+step("echo saved >/data/f"))
	w.Run("backup", "saved").OK()
	succeeds(t, w, writes("d")+step("echo later >/data/f"))
	server.Kill()
	w.LoseData()
	w.Run("restore", "saved").OK()
	w.Up()
	assert.Equal(t, "saved\n", prints(t, w, reads("d")+step("cat /data/f")))
}

func TestAnUnusedDriveExpires(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	create(w, "idle", "--expire-after=1s")
	w.Eventually("the drive has expired", func() bool {
		drives, err := w.Client().Drives(t.Context())
		require.NoError(t, err)
		return len(drives) == 0
	})
	assert.Contains(t, refused(t, events.Invalid, try(w, reads("idle")+step("true"))), `there is no drive "idle"`)
	assert.Zero(t, create(w, "idle").ExpiresAt)
}

func TestOneCommandTakesDrivesAndACachedSetup(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	shop(w)
	create(w, "d")
	w.Run("run", "--drive=d:/data:write", "--", "sh", "-c", "echo kept >/data/f").OK()
	cached := func() string {
		return w.Run("run", "--drive=d:/data", "--dir=shop", "--setup=cat lock /data/f /proc/sys/kernel/random/uuid >made", "--setup-cache=lock", "--", "cat", "made").OK()
	}
	first := cached()
	assert.Regexp(t, "^v1\nkept\n.+", first)
	assert.Equal(t, first, cached())
	for value, why := range map[string]string{"d": "a name and a path", "d:/data:rw": "mode", "d:/workspace/x": "cannot lie in /workspace"} {
		assert.Contains(t, w.Run("run", "--drive="+value, "--", "true").Exits(2).Stderr, why)
	}
}
