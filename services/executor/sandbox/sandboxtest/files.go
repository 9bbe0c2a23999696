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

// deepTree makes folders nested well beyond the longest path that the kernel takes.
const deepTree = `p=$(printf 'folder-name/%.0s' $(seq 100)); mkdir top
for i in $(seq 5); do mkdir -p "new/$p"; mv top "new/$p"; mv new top; done`

var fileCases = []testCase{
	{"one box", func(f *fixture) { f.shareLayered(f.spec(), ordinaryFileCases) }},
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
		assert.Empty(f, b.writable("/", "/workspace", "/usr", "/usr/bin", "/etc", "/dev", "/tmp", "/triplane", sandbox.Inbox))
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
}

var ordinaryFileCases = []layeredCase{
	{"layers apply in order", []layer.Layer{
		layerOf(file("/workspace/order/kept/a", "1"), file("/workspace/order/gone/a", "1"), file("/workspace/order/b", "long"),
			file("/workspace/order/to-folder", "1"), file("/workspace/order/to-file/a", "1")),
		stored(nil),
		layerOf(folder("/workspace/order/kept"), deleted("/workspace/order/gone"), deleted("/workspace/order/never/was"), file("/workspace/order/b", "2"),
			folder("/workspace/order/to-folder"), file("/workspace/order/to-file", "3")),
	}, func(b testBox) {
		assert.Equal(b, "b\nkept/\nto-file\nto-folder/\n123", b.sh("cd order; ls -p; cat kept/a b to-file"))
	}},
	{"modes, times and owner are kept", []layer.Layer{
		layerOf(folder("/workspace/ro").mode(0o555), file("/workspace/ro/a", "").mode(0o400), link("/workspace/dangling", "nowhere"),
			folder("/workspace/shut").mode(0), file("/workspace/shut/a", "")),
		layerOf(file("/workspace/ro/b", "").mode(0o777), deleted("/workspace/shut/a")),
	}, func(b testBox) {
		const rest = " 1000 1600000000.123456789\n"
		assert.Equal(b, "555"+rest+"400"+rest+"777"+rest+"777"+rest+"0"+rest, b.sh("stat -c '%a %u %.9Y' ro ro/a ro/b dangling shut"))
	}},
	{"a layer is never applied through a link", []layer.Layer{
		layerOf(file("/tmp/victim", "safe"), link("/workspace/a", "/tmp"), link("/workspace/b", "../tmp"),
			link("/workspace/c", "../tmp/victim"), link("/workspace/d", "../tmp")),
		layerOf(file("/workspace/a/victim", "1"), deleted("/workspace/b/victim"), file("/workspace/c", "2"), folder("/workspace/d").mode(0o500)),
	}, func(b testBox) {
		assert.Equal(b, "safe12", b.sh("touch /tmp/x; rm /tmp/x; cat /tmp/victim a/victim c"))
	}},
	{"home and inbox", []layer.Layer{layerOf(file(sandbox.Inbox+"/feed", "data"))}, func(b testBox) {
		assert.Equal(b, "data", b.sh(`cat `+sandbox.Inbox+`/feed; printf 1 >"$HOME/a"`))
		assert.NotZero(b, b.try("echo >"+sandbox.Inbox+"/feed").ExitCode)
		assert.Equal(b, map[string]string{sandbox.Home + "/a": "1"}, b.changed())
	}},
	{"the outbox is emptied, and is no change", []layer.Layer{layerOf(file("/workspace/kept", ""))}, func(b testBox) {
		b.sh("cd " + sandbox.Outbox + "; printf 1 >a; ln -s /workspace l\n" + deepTree + "; chmod 0 top .")
		content, err := b.ReadFile(b.ctx, sandbox.Outbox+"/a", 1)
		require.NoError(b, err)
		assert.Equal(b, "1", string(content))
		assert.Empty(b, b.changed())
		assert.Empty(b, b.changed(sandbox.Outbox))
		assert.Equal(b, "kept\n", b.sh("ls kept; cd "+sandbox.Outbox+"; ls -A; touch b"))
	}},
	// It comes last, since it leaves a change that is too large to take.
	{"ReadFile", []layer.Layer{
		// Made only when it is read, since each start of the probe or of a guest's agent sets these cases up.
		func() (io.ReadCloser, error) {
			return layerOf(file("/workspace/read/d/big", strings.Repeat("x", 1<<20)).mode(0))()
		},
		layerOf(file("/workspace/read/empty", ""), link("/workspace/read/l", "empty"), link("/workspace/read/via", "d")),
	}, func(b testBox) {
		b.sh("cd read; mkfifo pipe; truncate -s 1T sparse")
		for name, want := range map[string]error{
			"absent": fs.ErrNotExist, "empty/a": fs.ErrNotExist, "d/big": sandbox.ErrTooLarge, "sparse": sandbox.ErrTooLarge,
			"d": sandbox.ErrNotRegular, "l": sandbox.ErrNotRegular, "via/big": sandbox.ErrNotRegular,
		} {
			_, err := b.ReadFile(b.ctx, "/workspace/read/"+name, 1<<20-1)
			require.ErrorIs(b, err, want, name)
		}
		// A pipe may last only as long as its command.
		_, err := b.ReadFile(b.ctx, "/workspace/read/pipe", 1)
		require.True(b, errors.Is(err, sandbox.ErrNotRegular) || !b.onLinux() && errors.Is(err, fs.ErrNotExist), err)
		for name, want := range map[string]string{"d/big": strings.Repeat("x", 1<<20), "empty": ""} {
			content, err := b.ReadFile(b.ctx, "/workspace/read/"+name, int64(len(want)))
			require.NoError(b, err)
			assert.Equal(b, want, string(content))
		}
	}},
}
