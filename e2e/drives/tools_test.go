//go:build tools

package drives

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/blob/s3/s3test"
	"github.com/triplane-run/triplane/internal/fixture"
	"github.com/triplane-run/triplane/pkg/events"
)

// TestToolOnTheStrongerDrivers has each write a drive that the other then reads, and cache a setup of its own.
func TestToolOnTheStrongerDrivers(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Patience = 5 * time.Minute // for emulated machines
	w.Run("microvm", "prepare", fixture.KernelPackage(t), "--out", "kernel").OK()
	w.Configure("drivers: {microvm: {kernel: ./kernel}}")
	w.Up()
	create(w, "log")
	create(w, "tools")
	succeeds(t, w, writes("tools")+step("echo tool >/data/t"))
	written := ""
	for _, class := range []string{"gvisor", "microvm"} {
		status := succeeds(t, w, plane("isolation: "+class+", drives: [{name: log, path: /tmp/home/log, mode: write}, {name: tools, path: /tools}]")+step(
			`echo `+class+` >>~/log/f; cat /tools/t ~/log/f; ! touch /tools/t 2>/dev/null || echo writable; ! head -c 2000000 /dev/zero >~/log/big 2>/dev/null || echo boundless; rm ~/log/big`))
		written += class + "\n"
		assert.Equal(t, class, status.Driver)
		assert.Equal(t, "tool\n"+written, output(w, status.ID, "work"))
	}
	assert.Equal(t, "f\n"+written, prints(t, w, reads("log")+step("ls /data; cat /data/f")))

	shop(w)
	for _, class := range []string{"gvisor", "microvm"} {
		job := plane("isolation: "+class) + "source: {dir: shop}\nsetup: [{run: ls >~/seen}]\nsetup_cache: {files: [lock]}\n" + step("cat ~/seen main.c")
		first := succeeds(t, w, job)
		second := succeeds(t, w, job)
		assert.Empty(t, origins(first))
		assert.Equal(t, []string{first.ID}, origins(second))
		assert.Equal(t, "lock\nmain\n", output(w, second.ID, "work"))
	}
	assert.Empty(t, w.Leaks())
}

// bucket is one that backs drives.
type bucket struct {
	*s3test.Server
	t    *testing.T
	name string
}

func (b bucket) put(objects map[string]string) {
	for key, text := range objects {
		_, err := b.Client.PutObject(b.t.Context(), b.name, key, strings.NewReader(text), int64(len(text)), minio.PutObjectOptions{})
		require.NoError(b.t, err)
	}
}

// under returns the objects whose keys start with a prefix, by the rest of those.
func (b bucket) under(prefix string) map[string]string {
	objects := map[string]string{}
	for o := range b.Client.ListObjectsIter(b.t.Context(), b.name, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		require.NoError(b.t, o.Err)
		if strings.HasSuffix(o.Key, "/") {
			continue
		}
		body, err := b.Client.GetObject(b.t.Context(), b.name, o.Key, minio.GetObjectOptions{})
		require.NoError(b.t, err)
		text, err := io.ReadAll(body)
		require.NoError(b.t, err)
		objects[strings.TrimPrefix(o.Key, prefix)] = string(text)
	}
	return objects
}

// The working files are in S3 too, so the executor, which has no credential, gets all that it needs by loan.
func TestToolDrivesInS3(t *testing.T) {
	t.Parallel()
	server := s3test.Start(t)
	data, blobs := server.Bucket(t), server.Bucket(t)
	b := bucket{server, t, data.Bucket}
	place := func(prefix, credential string) string {
		data.Prefix, data.Credential = prefix, credential
		return s3test.YAML(data)
	}
	w := harness.New(t)
	w.Setenv("S3_SECRET", s3test.Secret)
	w.Setenv("READER_SECRET", s3test.ReadOnlySecret)
	w.Configure(fmt.Sprintf(`
redact: ["customer-[0-9]+"]
credentials: {s3: {from_env: S3_SECRET}, reader: {from_env: READER_SECRET}}
stores: {blobs: {default: {s3: %s}}, drives: {rw: %s, denied: %s}, inputs: {ro: %s}}`,
		s3test.YAML(blobs), place("rw", "s3"), place("denied", "reader"), place("ro", "reader")))
	w.ServeAll()
	backed := func(name, prefix string, flags ...string) {
		create(w, name, append(flags, "--s3=s3://"+b.name+"/"+prefix)...)
	}

	// What is read, and what is written back.
	large := strings.Repeat("0123456789", 150_000)
	b.put(map[string]string{
		"rw/a/same": "same", "rw/a/edit": "old", "rw/a/gone": "x", "rw/a/dir/x": "x", "rw/a/plain": "x", "rw/a/large": large,
		"rw/a/100%+é ?#.csv": "odd", "rw/a/empty": "", "rw/a/tab\there": "unseen", "rw/ab": "a neighbour's",
	})
	backed("a", "rw/a/", "--size=8MiB")
	id := w.Submit(writes("a") + `
steps:
  - name: work
    run: |
      set -e; cd /data; cat 100* edit; wc -c <large; test ! -e tab*
      echo new >edit; rm -r gone dir plain; echo file >dir; mkdir plain; echo inner >plain/x; cp large copy; mv 100* 'moved %2e%2e'
      ln -s /etc/passwd link; ln -s .. up; ln -s x "zz-$(echo cus)tomer-4711"
  - wait_for: go`)
	w.Await(id, waitsFor(events.ForSignal))
	b.put(map[string]string{"rw/a/same": "changed outside", "rw/a/added": "outside"})
	w.Run("signal", id, "go").OK()
	status := ends(t, w, id, events.Succeeded, "")
	assert.Equal(t, "oddold1500000\n", output(w, id, "work"))
	objects := b.under("rw/a")
	assert.True(t, objects["/large"] == large && objects["/copy"] == large)
	delete(objects, "/large")
	delete(objects, "/copy")
	assert.Equal(t, map[string]string{
		"/same": "changed outside", "/added": "outside", "/edit": "new\n", "/dir": "file\n", "/plain/x": "inner\n", "/moved %2e%2e": "odd",
		"/empty": "", "/tab\there": "unseen", "b": "a neighbour's",
	}, objects)
	assert.Contains(t, strings.Join(status.Warnings, "\n"), `"link" is a link; "up" is a link`)
	evidence := w.Evidence(id)
	assert.Equal(t, 1, evidence.Run.Inputs.Drives[0].Skipped.Count)
	assert.Equal(t, 3, evidence.Receipt.Drives[0].Skipped.Count)
	assert.NotContains(t, evidence.File("events.jsonl")+fmt.Sprint(evidence.Receipt.Drives), "customer-4711")
	assert.Contains(t, evidence.Risks(), "drive_written_back")

	// Only a job that succeeds writes, and not before its review.
	before := map[string]string{"f": "before"}
	b.put(map[string]string{"rw/b/f": "before"})
	backed("b", "rw/b")
	failed := ends(t, w, w.Submit(writes("b")+step("echo x >/data/f")+"checks: [{run: 'false'}]"), events.Failed, events.ReasonCheckFailed)
	assert.Contains(t, failed.Warnings, "the drive b was not written back, since the job did not succeed")
	unfit := ends(t, w, w.Submit(writes("b")+step(`mv /data/f "/data/$(printf 'a\377')"`)), events.Failed, events.ReasonDriveNotSaved)
	assert.Contains(t, unfit.Message, "S3 cannot hold it")
	assert.Equal(t, events.Failed, w.Evidence(unfit.ID).Receipt.Outcome.State)
	id = w.Submit(strings.Replace(writes("b"), "{", "{control_plane: {pause_before: [production_action]}, ", 1) + openStep)
	exec(w, id, "echo reviewed >/data/f")
	w.Run("sandbox", "stop", id).OK()
	w.Run("sandbox", "close", id)
	w.Await(id, waitsFor(events.ForApproval))
	assert.Equal(t, before, b.under("rw/b/"))
	approve(w, id)
	ends(t, w, id, events.Succeeded, "")
	assert.Equal(t, map[string]string{"f": "reviewed\n"}, b.under("rw/b/"))

	// An open job that nobody reviews writes at each stop.
	id = w.Submit(writes("b") + openStep)
	exec(w, id, "echo passing >/data/g")
	w.Run("sandbox", "stop", id).OK()
	w.Await(id, waitsFor(events.ForCommand))
	assert.Equal(t, map[string]string{"f": "reviewed\n", "g": "passing\n"}, b.under("rw/b/"))
	exec(w, id, "rm /data/g")
	w.Run("sandbox", "close", id).OK()
	assert.Equal(t, map[string]string{"f": "reviewed\n"}, b.under("rw/b/"))

	// What is refused.
	b.put(map[string]string{"ro/f": "reference", "ro/large": large})
	backed("small", "ro")
	assert.Contains(t, ends(t, w, w.Submit(reads("small")+step("true")), events.Failed, events.ReasonDriveUnavailable).Message, "more than its size of 1MiB")
	assert.Contains(t, refused(t, events.Invalid, try(w, writes("small")+step("true"))), "may only be read")
	assert.Contains(t, refused(t, events.Conflict, tryCreate(w, "inner", "--s3=s3://"+b.name+"/rw/a/dir")), "overlaps")
	for _, url := range []string{b.name, b.name + "/rwx", b.name + "/rw/../ro", blobs.Bucket + "/default"} {
		refused(t, events.Invalid, tryCreate(w, "outside", "--s3=s3://"+url))
	}
	backed("denied", "denied")
	assert.Contains(t, ends(t, w, w.Submit(writes("denied")+step("touch /data/f")), events.Failed, events.ReasonDriveNotSaved).Message, "AccessDenied")
	w.Run("drive", "rm", "b").OK()
	assert.NotEmpty(t, b.under("rw/b/"))

	outlives(t, w)
	cachesSetup(t, w)
	keepsSnapshots(t, w, bucket{server, t, blobs.Bucket})
}

func keepsSnapshots(t *testing.T, w *harness.World, blobs bucket) {
	shop(w)
	job := plane("persistent: true") + "sandbox: {key: k, on_create: [{run: echo made >~/log}]}\n"
	first := succeeds(t, w, job+"source: {dir: shop}\n"+step("echo one >>~/log"))
	id := w.Submit(job + openStep)
	exec(w, id, "echo two >>~/log")
	w.Run("sandbox", "stop", id).OK()
	assert.Equal(t, "made\none\ntwo\nmain\n", exec(w, id, "cat ~/log main.c"))
	w.Run("sandbox", "close", id).OK()
	assert.Equal(t, "made\none\n", prints(t, w, "sandbox: {snapshot: "+first.Sandbox.Left.ID+"}\n"+step("cat ~/log")))

	const files = "default/kept/snapshots/"
	assert.NotEmpty(t, slices.Collect(maps.Keys(blobs.under(files))))
	w.Run("sandbox", "rm", "k").OK()
	w.Eventually("no snapshot's file is left", func() bool {
		for range blobs.Client.ListObjectsIter(t.Context(), blobs.name, minio.ListObjectsOptions{Prefix: files, Recursive: true}) {
			return false
		}
		return true
	})
}
