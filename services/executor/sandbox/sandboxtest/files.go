//go:build linux

package sandboxtest

import (
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// deepTree makes folders nested far beyond the longest path that the kernel takes.
const deepTree = `p=$(printf 'folder-name/%.0s' $(seq 100)); mkdir top
for i in $(seq 10); do mkdir -p "new/$p"; mv top "new/$p"; mv new top; done`

var fileCases = []testCase{
	{"layers apply in order", func(f *fixture) {
		b := f.box(
			layerOf(file("/workspace/kept/a", "1"), file("/workspace/gone/a", "1"), file("/workspace/b", "long"),
				file("/workspace/to-folder", "1"), file("/workspace/to-file/a", "1")),
			stored(nil),
			layerOf(folder("/workspace/kept"), deleted("/workspace/gone"), deleted("/workspace/never/was"), file("/workspace/b", "2"),
				folder("/workspace/to-folder"), file("/workspace/to-file", "3")))
		assert.Equal(f, "b\nkept/\nto-file\nto-folder/\n123", b.sh("ls -p; cat kept/a b to-file"))
	}},
	{"modes, times and owner are kept", func(f *fixture) {
		b := f.box(
			layerOf(folder("/workspace/ro").mode(0o555), file("/workspace/ro/a", "").mode(0o400), link("/workspace/l", "nowhere"),
				folder("/workspace/shut").mode(0), file("/workspace/shut/a", "")),
			layerOf(file("/workspace/ro/b", "").mode(0o777), deleted("/workspace/shut/a")))
		const rest = " 1000 1600000000.123456789\n"
		assert.Equal(f, "555"+rest+"400"+rest+"777"+rest+"777"+rest+"0"+rest, b.sh("stat -c '%a %u %.9Y' ro ro/a ro/b l shut"))
	}},
	{"a layer is never applied through a link", func(f *fixture) {
		b := f.box(
			layerOf(file("/tmp/victim", "safe"), link("/workspace/a", "/tmp"), link("/workspace/b", "../tmp"),
				link("/workspace/c", "../tmp/victim"), link("/workspace/d", "../tmp")),
			layerOf(file("/workspace/a/victim", "1"), deleted("/workspace/b/victim"), file("/workspace/c", "2"), folder("/workspace/d").mode(0o500)))
		assert.Equal(f, "safe12", b.sh("touch /tmp/x; cat /tmp/victim a/victim c"))
	}},
	{"a path is never mounted through a link", func(f *fixture) {
		spec := f.spec(layerOf(link("/workspace/src", "/etc")))
		spec.Filesystem.Write = []string{"/workspace/src/sub"}
		require.ErrorIs(f, f.refused(spec), sandbox.ErrNotRegular)
	}},
	{"a bad layer is refused", func(f *fixture) {
		require.ErrorIs(f, f.refused(f.spec(layerOf(file("/workspace/../../a", "")))), layer.ErrMalformed)
		broken := errors.New("broken")
		require.ErrorIs(f, f.refused(f.spec(func() (io.ReadCloser, error) { return io.NopCloser(iotest.ErrReader(broken)), nil })), broken)
		require.ErrorIs(f, f.refused(f.spec(layerOf(file("/workspace"+strings.Repeat("/a", 3000), "")))), sandbox.ErrTooLarge)
	}},
	{"only the listed paths are writable", func(f *fixture) {
		spec := f.spec(layerOf(file("/workspace/top", "1"), file("/workspace/src/a", "2"), file("/workspace/notes", "3"), file("/hidden/a", "")))
		spec.Filesystem.Write = []string{"/workspace/src", "/workspace/notes", "/workspace/out", "/cache"}
		b := f.create(spec)
		for _, dir := range []string{"/", "/workspace", "/usr", "/usr/bin", "/etc", "/dev", "/tmp", "/triplane", sandbox.Inbox} {
			assert.False(f, b.writable(dir), dir)
		}
		assert.NotZero(f, b.try("echo x >top").ExitCode)
		assert.Equal(f, "123", b.sh("cat top src/a notes; test ! -e /hidden; printf 4 | tee src/a notes out/b >/cache/c"))
		assert.Equal(f, map[string]string{"/workspace/src/a": "4", "/workspace/notes": "4", "/workspace/out/b": "4", "/cache/c": "4"}, b.changed())
	}},
	{"only the listed paths are visible", func(f *fixture) {
		spec := f.spec(layerOf(file("/workspace/secret", "1"), file("/workspace/docs/a", "2")))
		spec.Filesystem = contract.Filesystem{Read: []string{"/workspace/docs"}}
		b := f.create(spec)
		assert.Equal(f, "docs\n", b.sh("ls -A"))
		_, err := b.ReadFile(f.ctx, "/workspace/secret", 10)
		require.ErrorIs(f, err, fs.ErrNotExist)

		spec.Name, spec.Filesystem = spec.Name+"-none", contract.Filesystem{}
		f.create(spec).sh("test ! -e /workspace; test ! -e /tmp/home; touch " + sandbox.Outbox + "/a")
	}},
	{"the image cannot be made writable", func(f *fixture) {
		paths := f.driver.Profile().ImagePaths
		require.NotEmpty(f, paths)
		for _, p := range paths {
			spec := f.spec()
			spec.Filesystem.Write = []string{p + "/sub"}
			assert.ErrorContains(f, f.refused(spec), p)
		}
	}},
	{"home and inbox", func(f *fixture) {
		b := f.box(layerOf(file(sandbox.Inbox+"/feed", "data")))
		assert.Equal(f, "data", b.sh(`cat `+sandbox.Inbox+`/feed; printf 1 >"$HOME/a"`))
		assert.NotZero(f, b.try("echo >"+sandbox.Inbox+"/feed").ExitCode)
		assert.Equal(f, map[string]string{sandbox.Home + "/a": "1"}, b.changed())
	}},
	{"the outbox is emptied, and is no change", func(f *fixture) {
		b := f.box(layerOf(file("/workspace/kept", "")))
		b.sh("cd " + sandbox.Outbox + "; printf 1 >a; ln -s /workspace l\n" + deepTree + "; chmod 0 top .")
		content, err := b.ReadFile(f.ctx, sandbox.Outbox+"/a", 1)
		require.NoError(f, err)
		assert.Equal(f, "1", string(content))
		assert.Empty(f, b.changed())
		assert.Empty(f, b.changed(sandbox.Outbox))
		assert.Equal(f, "kept\n", b.sh("ls; cd "+sandbox.Outbox+"; ls -A; touch b"))
	}},
	{"ReadFile", func(f *fixture) {
		big := strings.Repeat("x", 1<<20)
		b := f.box(layerOf(file("/workspace/d/big", big).mode(0), file("/workspace/empty", ""), link("/workspace/l", "empty"), link("/workspace/via", "d")))
		b.sh("mkfifo pipe; truncate -s 1T sparse")
		for name, want := range map[string]error{
			"absent": fs.ErrNotExist, "empty/a": fs.ErrNotExist, "d/big": sandbox.ErrTooLarge, "sparse": sandbox.ErrTooLarge,
			"d": sandbox.ErrNotRegular, "l": sandbox.ErrNotRegular, "via/big": sandbox.ErrNotRegular,
		} {
			_, err := b.ReadFile(f.ctx, "/workspace/"+name, 1<<20-1)
			require.ErrorIs(f, err, want, name)
		}
		// A pipe may last only as long as its command.
		_, err := b.ReadFile(f.ctx, "/workspace/pipe", 1)
		require.True(f, errors.Is(err, sandbox.ErrNotRegular) || !f.onLinux() && errors.Is(err, fs.ErrNotExist), err)
		for name, want := range map[string]string{"d/big": big, "empty": ""} {
			content, err := b.ReadFile(f.ctx, "/workspace/"+name, int64(len(want)))
			require.NoError(f, err)
			assert.Equal(f, want, string(content))
		}
	}},
}
