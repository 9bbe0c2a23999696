//go:build linux

package sandboxtest

import (
	"io/fs"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

var mountCases = []testCase{
	{"mounts have their own size, rights and changes", func(f *fixture) {
		const mebibyte = int64(contract.MiB)
		spec := f.spec(layerOf(file("/data/set", strings.Repeat("d", 3<<20)), file("/workspace/a/cache/old", "old"), file("/workspace/ro/given", "g")),
			layerOf(deleted("/workspace/a")))
		spec.Open, spec.Resources.Disk = true, contract.MiB
		spec.Mounts = []sandbox.Mount{
			{Path: "/data", Size: 4 * mebibyte}, {Path: "/workspace/ro", Size: mebibyte},
			{Path: "/workspace/a/cache", Size: 3 * mebibyte, Writable: true}, {Path: "/var/empty", Size: mebibyte, Writable: true},
		}
		b := f.create(spec)
		assert.Equal(f, "3145728\noldg", b.sh("wc -c </data/set; cat a/cache/old ro/given; ls /var/empty"))
		b.do("if touch /data/new || touch ro/new || rm ro/given; then exit 1; fi")
		require.ErrorIs(f, b.tryWrite(file("/data/new", "")), fs.ErrPermission)
		assert.Empty(f, b.changed())

		assert.False(f, b.start(shell("head -c 2M /dev/zero >a/cache/big")).end().OutOfDisk)
		assert.True(f, b.start(shell("head -c 2M /dev/zero >a/cache/more")).end().OutOfDisk)
		b.do("rm a/cache/*; printf 1 | tee a/cache/new /var/empty/new own")
		assert.Equal(f, map[string]string{"/var/empty/new": "1"}, b.changed("/var/empty", "/data", "/workspace/ro"))
		assert.Equal(f, map[string]string{"/workspace/a/cache/old": gone, "/workspace/a/cache/new": "1", "/workspace/own": "1"}, b.changed(sandbox.Workspace))

		// What is put where a mount was is not the mount's.
		b.do("mv a b; mkdir -p a/cache; echo forged >a/cache/new")
		assert.Empty(f, b.changed())
	}},
	{"a mount hides an image's folder, even where the image is writable", func(f *fixture) {
		f.uses(events.FeatureWritableImage)
		spec := f.shellImage(nil, file("/var/cache/stale", ""), file("/var/log/old", "1"), file("/var/log/kept", "1"), file("/srv/stale", ""), link("/var/run", "/tmp"))
		spec.Open, spec.Filesystem.Write = true, append(spec.Filesystem.Write, "/var")
		spec.Mounts = []sandbox.Mount{{Path: "/var/cache", Size: 1 << 20, Writable: true}, {Path: "/srv", Size: 1 << 20}}
		b := f.create(spec)
		assert.Equal(f, "/srv:\n\n/var/cache:\n", b.do("ls /srv /var/cache; rm /var/log/old; printf 2 >/var/cache/new"))
		b.write(file("/var/log/kept", "3"))
		assert.Equal(f, map[string]string{"/var/cache/new": "2", "/var/log/old": gone, "/var/log/kept": "3"}, b.changed())
		assert.Empty(f, b.changed())
		spec = f.again(spec)
		spec.Mounts = []sandbox.Mount{{Path: "/var/run/data", Size: 1 << 20}}
		require.ErrorIs(f, f.refused(spec), sandbox.ErrUnenforceable)
	}},
	{"a mount that cannot be kept is refused", func(f *fixture) {
		for _, mounts := range [][]sandbox.Mount{
			{{Path: "/data"}}, {{Path: "data", Size: 1}}, {{Path: "/", Size: 1}}, {{Path: "/tmp", Size: 1}}, {{Path: "/proc/a", Size: 1}},
			{{Path: sandbox.Inbox, Size: 1}}, {{Path: "/a", Size: 1}, {Path: "/a/b", Size: 1}}, {{Path: "/a/b", Size: 1}, {Path: "/a", Size: 1}},
		} {
			spec := f.spec()
			spec.Mounts = mounts
			require.ErrorIs(f, f.refused(spec), sandbox.ErrUnenforceable, mounts)
		}
		spec := f.spec(layerOf(file("/data/big", strings.Repeat("x", 2<<20))))
		spec.Mounts = []sandbox.Mount{{Path: "/data", Size: 1 << 20}}
		require.ErrorIs(f, f.refused(spec), sandbox.ErrTooLarge)
	}},
}
