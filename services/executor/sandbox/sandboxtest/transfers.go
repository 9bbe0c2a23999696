//go:build linux

package sandboxtest

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"strings"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

func (b testBox) tryWrite(items ...item) error {
	r, err := layerOf(items...)()
	require.NoError(b, err)
	return b.WriteFiles(b.ctx, r)
}

func (b testBox) write(items ...item) {
	b.Helper()
	require.NoError(b, b.tryWrite(items...))
}

func (b testBox) read(p string) map[string]string {
	b.Helper()
	var buffer bytes.Buffer
	require.NoError(b, b.ReadFiles(b.ctx, &buffer, p, 64<<20))
	return b.describe(stored(buffer.Bytes()))
}

func (i item) timeless() item {
	i.ModTime = time.Time{}
	return i
}

var transferCases = []sharedCase{
	{"written files are seen by a running command, and read back", func(b testBox) {
		b.do("mkdir w; cd w; echo old >a; echo old >script; chmod 750 script; mkdir -p gone/deep; ln -s real via; mkdir real; ln -s real/t to")
		s := b.start(withInput(shell("cd w; cat a; ls new 2>/dev/null || echo none; read go; cat a new/deep/b; stat -c '%a' script new/deep/b shut; stat -c %Y a shut; find script -newer a")))
		s.await("none")
		b.write(file("/workspace/w/a", "longer\n"), file("/workspace/w/new/deep/b", "b\n").mode(0), file("/workspace/w/script", "s").mode(0).timeless(),
			folder("/workspace/w/shut").mode(0o555), file("/workspace/w/shut/c", "c"), link("/workspace/w/l", "a"), deleted("/workspace/w/gone"),
			deleted("/workspace/w/never/was"), file("/workspace/w/via/d", "d"), file("/workspace/w/to", "t"))
		s.send("\n")
		assert.Equal(b, "old\nnone\nlonger\nb\n750\n644\n555\n1600000000\n1600000000\nscript\n", s.end().stdout)
		b.do("mkfifo w/pipe")
		assert.Equal(b, map[string]string{
			"/workspace/w/a": "longer\n", "/workspace/w/new/deep/b": "b\n", "/workspace/w/script": "s", "/workspace/w/shut/c": "c", "/workspace/w/l": "-> a",
			"/workspace/w/via": "-> real", "/workspace/w/to": "-> real/t", "/workspace/w/real/d": "d", "/workspace/w/real/t": "t",
		}, b.read("/workspace/w"))
		assert.Equal(b, map[string]string{"/workspace/w/via/d": "d", "/workspace/w/via/t": "t"}, b.read("/workspace/w/via"))
		assert.Equal(b, map[string]string{sandbox.Inbox + "/given": "given"}, b.read(sandbox.Inbox+"/given"))
		assert.Contains(b, b.read("/etc/passwd")["/etc/passwd"], "sandbox")
	}},
	{"files are bound by a command's rights", func(b testBox) {
		b.do("mkdir r; cd r; mkdir shut; echo 1 >shut/a; echo 2 >secret; echo 3 >fixed; chmod 0 shut secret; chmod 444 fixed; ln -s /proc/self/root/tmp proc; ln -s loop loop; ln -s /usr usr")
		for p, want := range map[string]error{
			"/usr/new": fs.ErrPermission, sandbox.Inbox + "/given": fs.ErrPermission, "/new/file": fs.ErrPermission, "/workspace/r/usr/new": fs.ErrPermission,
			"/workspace/r/shut/b": fs.ErrPermission, "/workspace/r/fixed": fs.ErrPermission, "/workspace/r/shut": sandbox.ErrNotRegular,
			"/workspace/r/fixed/under": sandbox.ErrNotRegular, "/workspace/r/loop": sandbox.ErrNotRegular, "/dev/null": sandbox.ErrNotRegular,
			"/workspace/" + strings.Repeat("n", 300): sandbox.ErrTooLarge,
		} {
			require.ErrorIs(b, b.tryWrite(file(p, "x")), want, p)
		}
		require.Error(b, b.tryWrite(file("/workspace/r/proc/new", "x")))
		require.ErrorIs(b, b.tryWrite(deleted(sandbox.Inbox+"/given")), fs.ErrPermission)
		require.ErrorIs(b, b.tryWrite(folder("/workspace/r/fixed")), sandbox.ErrNotRegular)
		for p, want := range map[string]error{
			"/workspace/r/absent": fs.ErrNotExist, "/workspace/r/fixed/under": fs.ErrNotExist, "/workspace/r/secret": fs.ErrPermission,
			"/workspace/r/shut/a": fs.ErrPermission, "/workspace/r": fs.ErrPermission, "/dev/zero": sandbox.ErrNotRegular, probePath: sandbox.ErrTooLarge,
		} {
			require.ErrorIs(b, b.ReadFiles(b.ctx, io.Discard, p, 1<<20), want, p)
		}
		require.Error(b, b.ReadFiles(b.ctx, io.Discard, "/proc/self/environ", 1<<20))
		require.ErrorIs(b, b.ReadFiles(b.ctx, io.Discard, "/workspace/r/fixed", 100), sandbox.ErrTooLarge)
	}},
	{"a write that is cut short leaves the old file", func(b testBox) {
		b.write(file("/workspace/cut/a", "old"))
		r, err := layerOf(file("/workspace/cut/a", strings.Repeat("x", 1<<20)))()
		require.NoError(b, err)
		half, broken := make([]byte, 1<<19), errors.New("broken")
		_, err = io.ReadFull(r, half)
		require.NoError(b, err)
		require.ErrorIs(b, b.WriteFiles(b.ctx, bytes.NewReader(half)), layer.ErrMalformed)
		require.ErrorIs(b, b.WriteFiles(b.ctx, strings.NewReader(strings.Repeat("no tar", 1<<18))), layer.ErrMalformed)
		require.ErrorIs(b, b.WriteFiles(b.ctx, io.MultiReader(bytes.NewReader(half), iotest.ErrReader(broken))), broken)
		require.ErrorIs(b, b.ReadFiles(b.ctx, writerFunc(func([]byte) error { return broken }), probePath, 1<<30), broken)
		b.do(`until [ "$(ls -A cut)" = a ]; do sleep 0.02; done; test "$(cat cut/a)" = old`)
	}},
}

var liveChangeCases = []sharedCase{
	{"changes are found while commands run", func(b testBox) {
		b.changes()
		s := b.start(withInput(shell("exec 3>held; printf 1 >&3; echo first; read go; printf 2 >&3; echo second; read go")))
		s.await("first")
		assert.Equal(b, map[string]string{"/workspace/held": "1"}, b.changed())
		assert.Empty(b, b.changed())
		s.send("\n")
		s.await("second")
		b.write(file("/tmp/written", "w"))
		b.do("touch -r base/kept /tmp/clock; printf KEPT >base/kept; touch -r /tmp/clock base/kept; rm /tmp/clock")
		assert.Equal(b, map[string]string{"/workspace/held": "12", "/tmp/written": "w", "/workspace/base/kept": "KEPT"}, b.changed())
	}},
	{"a write through a shared mapping is found by the time that all is killed", func(b testBox) {
		b.changes()
		b.do(probePath + " map base/mapped")
		found := b.changed()
		require.NoError(b, b.KillAll(b.ctx))
		maps.Copy(found, b.changed())
		assert.Equal(b, map[string]string{"/workspace/base/mapped": "2"}, found)
	}},
	{"changes taken amid churn add up to the final tree", func(b testBox) {
		b.do("mkdir churn")
		s := b.start(shell(`cd churn; echo $$ >/tmp/churner; echo up; while :; do for i in 1 2 3; do
			mkdir -p d/$i; seq 9000 >d/$i/f; echo $i >>log; : >d/$i/f; seq $i >d/$i/f; echo $i >t; mv t u; done; rm -rf e; mv d e; ln -s e d; rm d; done`))
		s.await("up")
		tree := map[string]string{}
		take := func() {
			require.NoError(b, b.changes("/workspace/churn").Walk(func(e layer.Entry, r io.Reader) error {
				content, err := io.ReadAll(r)
				maps.DeleteFunc(tree, func(p, _ string) bool { return p == e.Path || e.Kind != layer.Dir && layer.Within(p, e.Path) })
				if e.Kind == layer.File {
					tree[e.Path] = string(content)
				}
				if e.Kind == layer.Symlink {
					tree[e.Path] = "-> " + e.Target
				}
				return err
			}))
		}
		for until := time.Now().Add(700 * time.Millisecond); time.Now().Before(until); {
			take()
		}
		require.NoError(b, s.Signal(b.ctx, "KILL"))
		s.end()
		b.do("while sleep 0.1; kill -s 0 -- -$(cat /tmp/churner); do :; done") // for the rest of its group
		take()
		assert.Equal(b, b.read("/workspace/churn"), tree)
	}},
}
