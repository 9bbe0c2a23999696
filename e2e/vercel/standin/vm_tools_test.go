//go:build linux && tools

package standin_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/e2e/vercel/standin"
)

func TestToolVMHasUsersAndNamespacesOfItsOwn(t *testing.T) {
	c := start(t, standin.Options{})
	inherited, err := unix.FcntlInt(os.Stdin.Fd(), unix.F_DUPFD, 100)
	require.NoError(t, err)
	defer unix.Close(inherited)
	b := c.create("a", `"env":{"A":"sandbox","B":"sandbox"}`)
	assert.Equal(t, "0\n1\n2\n", b.sh("ls /proc/$$/fd; true"))
	assert.Equal(t, "ubuntu /vercel sandbox command\n", b.sh(`echo $(whoami) $PWD $A $B >/dev/stdout`, `"env":{"B":"command"}`))
	assert.Equal(t, "root\n", b.sh("whoami", sudo))
	assert.Equal(t, "root\nnobody\n", b.sh("sudo -n whoami; sudo -u nobody -- whoami"))
	assert.Contains(t, b.fails("useradd -m job; sudo -u job sudo true", sudo), "job is not in the sudoers file")

	file := "/usr/bin/standin-" + rand.Text()
	assert.Contains(t, b.fails("touch "+file), "Permission denied")
	b.sh("touch "+file+"; kill -TERM 1", sudo)
	assert.NoFileExists(t, file)
	c.create("b").fails("test -e " + file)

	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts"} {
		host, err := os.Readlink("/proc/self/ns/" + kind)
		require.NoError(t, err)
		assert.NotEqual(t, host, b.sh("readlink -n /proc/self/ns/"+kind))
	}
	b.fails("test -e " + t.TempDir())
	assert.Equal(t, "1\n", b.sh(`unshare --mount --pid --fork --mount-proc sh -ec 'mount -t tmpfs none /mnt; echo $$'`, sudo))
}

func tarball(t *testing.T, name string, mode int64, content string) string {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	w := tar.NewWriter(zipper)
	require.NoError(t, w.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(content))}))
	_, err := w.Write([]byte(content))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	require.NoError(t, zipper.Close())
	return packed.String()
}

func TestToolFilesAreExactAndTheDefaultUsers(t *testing.T) {
	b := start(t, standin.Options{}).create("a")
	write := func(name, content string) answer {
		return b.try("POST "+b.path+"/fs/write", tarball(t, name, 0o750, content), "Content-Type", "application/gzip", "x-cwd", "/")
	}
	noise := make([]byte, 2<<20)
	rand.Read(noise)
	require.Equal(t, http.StatusOK, write("vercel/new/noise", string(noise)).status)
	assert.Equal(t, "ubuntu 750\n", b.sh("stat -c '%U %a' new/noise"))
	assert.True(t, bytes.Equal(noise, []byte(b.post("/fs/read", `{"path":"noise","cwd":"new"}`).body)))

	assert.Equal(t, "400 bad_request", write("etc/new", "").failure())
	assert.Equal(t, "404 not_found", b.post("/fs/read", `{"path":"absent"}`).failure())
	assert.Equal(t, "400 bad_request", b.post("/fs/read", `{"path":"/tmp"}`).failure())
	assert.Equal(t, "400 bad_request", b.post("/fs/mkdir", `{"path":"a/b","recursive":false}`).failure())
	assert.Equal(t, http.StatusOK, b.post("/fs/mkdir", `{"path":"a/b"}`).status)
	b.sh("test -d /vercel/a/b")
}

func TestToolSnapshotsKeepTheDiskAndNoProcess(t *testing.T) {
	c := start(t, standin.Options{})
	b := c.create("kept")
	b.sh("echo one >/vercel/file; echo tool >/usr/bin/added; rm /usr/bin/tac; sleep 600 &", sudo)
	first := b.stop().Snapshot.ID

	b = c.resume("kept")
	assert.Equal(t, "one\ntool\n", b.sh("cat file /usr/bin/added; test ! -e /usr/bin/tac"))
	assert.NotContains(t, b.sh("cat /proc/[0-9]*/comm"), "sleep")
	b.sh("echo two | sudo tee file")
	b.stop()
	assert.Equal(t, "two\n", c.in(c.ok("POST /v2/sandboxes/kept/fork", "{}")).sh("cat file"))
	assert.Equal(t, "one\n", c.create("warm", `"source":{"type":"snapshot","snapshotId":"`+first+`"}`).sh("cat file"))
	c.ok("PATCH /v2/sandboxes/kept", `{"currentSnapshotId":"`+first+`"}`)
	assert.Equal(t, "one\n", c.resume("kept").sh("cat file"))

	b = c.create("fleeting", `"persistent":false`)
	b.sh("touch file")
	require.NoError(t, c.ReplaceVM("fleeting"))
	assert.Equal(t, "410 sandbox_stopped", b.post("/cmd", shell("true")).failure())
	assert.Empty(t, c.resume("fleeting").sh("ls"))
}

func TestToolDrivesOutliveSandboxesAndReadersSeeOneMoment(t *testing.T) {
	c := start(t, standin.Options{})
	c.ok("POST /v1/drives/cache", `{"projectId":"`+standin.Project+`"}`)
	writer := c.create("writer", `"mounts":{"/data":{"drive":"cache"}}`)
	writer.sh("echo one >/data/file")
	reader := c.create("reader", `"mounts":{"/mnt/in":{"drive":"cache","mode":"snapshot"}}`)
	writer.sh("echo two >/data/file")
	assert.Equal(t, "one\n", reader.sh("cat /mnt/in/file"))
	assert.Contains(t, reader.fails("touch /mnt/in/new"), "Read-only")
	c.ok("DELETE /v2/sandboxes/writer", "")
	assert.Equal(t, "two\n", c.create("next", `"mounts":{"/data":{"drive":"cache"}}`).sh("cat /data/file"))
}
