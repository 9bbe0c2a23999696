//go:build linux && (amd64 || arm64)

package native_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/local/overlay"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/sandboxtest"
)

// These hold a workspace that lies over a shared base to what a copy of the base does.

// based makes boxes that start from one base.
type based struct {
	*testing.T
	driver sandbox.Driver
	layer  layer.Layer
	base   sandbox.Base
	dir    string
}

var baseTime = time.Unix(1_600_000_000, 5)

// newBased has folders three deep, each with files that differ only in their content, and a file of 1 MiB.
func newBased(t *testing.T) *based {
	if !overlay.Allowed() {
		t.Skip("only the machine's own root shares a base")
	}
	t.Parallel()
	driver, err := subject.Open(t.TempDir())
	require.NoError(t, err)
	f := &based{T: t, driver: driver, dir: t.TempDir()}
	var archive bytes.Buffer
	out := layer.NewWriter(&archive)
	add := func(e layer.Entry, content string) {
		e.Size, e.ModTime = int64(len(content)), baseTime
		f.base.Extent.Add(e)
		require.NoError(t, out.Add(e, strings.NewReader(content)))
	}
	var fill func(dir string, depth int)
	fill = func(dir string, depth int) {
		add(layer.Entry{Path: dir, Kind: layer.Dir, Mode: 0o755}, "")
		add(layer.Entry{Path: dir + "/l", Kind: layer.Symlink, Target: "a"}, "")
		for _, name := range []string{"/f", "/g"} {
			add(layer.Entry{Path: dir + name, Kind: layer.File, Mode: 0o644}, fmt.Sprintf("%-20s", dir+name))
		}
		for _, name := range []string{"/a", "/b"}[:min(depth, 1)*2] {
			fill(dir+name, depth-1)
		}
	}
	fill(sandbox.Workspace, 3)
	add(layer.Entry{Path: sandbox.Workspace + "/big", Kind: layer.File, Mode: 0o755}, strings.Repeat("x", 1<<20))
	require.NoError(t, out.Close())
	f.layer = layerOf(archive.Bytes())
	var once sync.Once
	f.base.Folder = func(_ context.Context, _ string, fill func(string) error) (string, error) {
		once.Do(func() { require.NoError(t, fill(f.dir)) })
		return f.dir, nil
	}
	return f
}

func layerOf(archive []byte) layer.Layer {
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }
}

func (f *based) spec(layers ...layer.Layer) sandbox.Spec {
	spec := sandboxtest.NewSpec(f.driver, slices.Insert(layers, 0, f.layer)...)
	spec.Base = new(f.base)
	return spec
}

// create requires that the workspace is on a kind of filesystem.
func (f *based) create(spec sandbox.Spec, filesystem string) sandbox.Box {
	f.Helper()
	box, err := f.driver.Create(f.Context(), spec)
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, box.Destroy(context.Background())) })
	require.Equal(f, filesystem+"\n", sh(f.T, box, "stat -fc %T a"))
	return box
}

// pair is a box with a copy, and one with an overlay.
type pair struct {
	*based
	copied, shared sandbox.Box
}

func (f *based) pair(spec sandbox.Spec) pair {
	f.Helper()
	plain := spec
	plain.Name, plain.Base = spec.Name+"-copy", nil
	return pair{f, f.create(plain, "tmpfs"), f.create(spec, "overlayfs")}
}

// sh requires the same output of both.
func (p pair) sh(script string) string {
	p.Helper()
	want := sh(p.T, p.copied, script)
	require.Equal(p, want, sh(p.T, p.shared, script), script)
	return want
}

// changes requires the same of both, but for the times of what has just been written.
func (p pair) changes(under ...string) layer.Layer {
	p.Helper()
	var archives [2]bytes.Buffer
	var described [2][]string
	for i, box := range []sandbox.Box{p.copied, p.shared} {
		require.NoError(p, box.Changes(p.Context(), &archives[i], under...))
		require.NoError(p, layerOf(archives[i].Bytes()).Walk(func(e layer.Entry, r io.Reader) error {
			content, err := io.ReadAll(r)
			described[i] = append(described[i], fmt.Sprintf("%s %c %o %d %s %t %.40q", e.Path, e.Kind, e.Mode, e.Size, e.Target, e.ModTime.Equal(baseTime), content))
			return err
		}))
	}
	require.Equal(p, described[0], described[1])
	return layerOf(archives[1].Bytes())
}

const listFiles = `find . -printf '%p %y %m %U %G %l ' \( -newermt 2021-01-01 -printf 'new\n' -o -printf '%T@\n' \) | sort
find . -type f -exec cksum {} + | sort`

// replay takes a checkpoint after each script, and then starts both kinds of box from those.
func (f *based) replay(scripts ...string) {
	p := f.pair(f.spec())
	var layers []layer.Layer
	for _, script := range scripts {
		// A clock's tick could make a folder's time move in only one of the boxes.
		p.sh(script + "\nfind . -type d -newermt 2021-01-01 -exec touch -d 2022-01-01 {} +")
		layers = append(layers, p.changes(sandbox.Workspace))
	}
	resumed := f.pair(f.spec(layers...))
	require.Equal(f, p.sh(listFiles), resumed.sh(listFiles))
	require.NoError(f, resumed.changes().Walk(func(e layer.Entry, _ io.Reader) error { return errors.New(e.Path + " has not changed") }))
}

func TestASharedBaseChangesAsACopyDoes(t *testing.T) {
	f := newBased(t)
	// rename(2) itself, since mv would copy what it cannot rename.
	const rename = `rename() { perl -e 'rename($ARGV[0], $ARGV[1]) or die "$!\n"' "$@"; }; `
	f.replay(
		"cat f a/*/g; stat -c %h f; find . -xdev | wc -l",
		rename+"rename a x; rename b a; rename x b",
		rename+"rename a x; rename b a; rename x b",
		rename+"rename a/a/a b/deep; echo 1 >>b/deep/f; rm b/deep/g",
		"rm -r a/b; mkdir -p a/b/a; cp -p b/b/f a/b/f",
		"cp -p g f; : >>b/f; chmod 600 b/g; chmod 700 b/b; ln b/b/a/f hard; echo 2 >>hard",
		"rm b/l; mv b/a b/l; rm -r b/b/b; ln -s f b/b/b; rm b/b/g; mkdir b/b/g; rm a/f; mkfifo a/p; truncate -s 3 big; rm a/p",
		"rm -r ./*; mkdir a",
	)
	unpacked, err := exec.Command("sh", "-c", `cd "$0"/workspace; find . -newermt 2021-01-01; cat f; find . | wc -l`, f.dir).Output()
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintf("%-20s%d\n", "/workspace/f", f.base.Extent.Entries), string(unpacked), "the base is as it was")
}

var seed = flag.Uint64("seed", 1, "chooses the changes that are made to a shared base")

func TestASharedBaseChangesAsACopyDoesAtRandom(t *testing.T) {
	f := newBased(t)
	random := rand.New(rand.NewPCG(*seed, 0))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	path := func() string {
		return "./" + pick("", "a/", "b/", "b/") + pick("", "a/", "b/") + pick("a", "b", "b", "f", "g", "l", "n")
	}
	var scripts []string
	for range 6 {
		script := "exec 2>/dev/null\n"
		for range 5 {
			command := pick("mv -T X Y", "mv -T X Y", "mv -T X t; mv -T Y X; mv -T t Y", "cp -aT X Y", "rm -r X", "rm -r X; mkdir X",
				"echo more >>X", "true >>X", "chmod 750 X", "ln -sT b X", "mkdir -p X")
			script += strings.NewReplacer("X", path(), "Y", path()).Replace(command) + "; echo $?\n"
		}
		scripts = append(scripts, script)
	}
	f.replay(append(scripts, "[ -d a ] && [ ! -L a ] || { rm -f a; mkdir a; }")...)
}

func TestASharedBaseKeepsToTheViews(t *testing.T) {
	f := newBased(t)
	spec := f.spec()
	spec.Filesystem.Write = []string{"/workspace/a/b", "/workspace/b/f", "/workspace/new/out"}
	spec.Mounts = []sandbox.Mount{{Path: "/workspace/b/b/drive", Size: 1 << 20, Writable: true}}
	p := f.pair(spec)
	assert.Equal(t, 3, strings.Count(p.sh("touch f a/new; rm b/g; for p in a/b/f b/f new/out/x b/b/drive/y; do echo 1 >$p; done"), "Read-only"))
	p.changes("/workspace/a/b/f")
	p.changes()
	assert.NotContains(t, sh(t, p.shared, "cat /proc/self/mountinfo"), f.dir)

	spec = f.spec()
	spec.Filesystem = contract.Filesystem{Read: []string{"/workspace/a"}}
	assert.Equal(t, "a\n", f.pair(spec).sh("ls"))
}

func TestASharedBaseIsCheckpointedWhileCommandsRun(t *testing.T) {
	f := newBased(t)
	spec := f.spec()
	spec.Open = true
	p := f.pair(spec)
	for _, script := range []string{"cp -p g f; mv a/a c", "cp -p b/f f; cp -p b/f c/f"} {
		for _, box := range []sandbox.Box{p.copied, p.shared} {
			started, err := box.Start(t.Context(), sandbox.Command{Argv: []string{"sh", "-ec", script}, Dir: sandbox.Workspace})
			require.NoError(t, err)
			result, err := started.Wait()
			require.NoError(t, err)
			require.Zero(t, result.ExitCode)
		}
		var paths []string
		require.NoError(t, p.changes(sandbox.Workspace).Walk(func(e layer.Entry, _ io.Reader) error {
			paths = append(paths, e.Path)
			return nil
		}))
		assert.Subset(t, paths, []string{"/workspace/f", "/workspace/c/f"})
	}
}

func TestABoxReadsOnlyThePartOfASharedBaseThatItChanges(t *testing.T) {
	f := newBased(t)
	box := f.create(f.spec(), "overlayfs")
	watcher, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	require.NoError(t, err)
	defer unix.Close(watcher)
	for _, untouched := range []string{"/workspace/b", "/workspace/a/a", "/workspace/big"} {
		_, err := unix.InotifyAddWatch(watcher, f.dir+untouched, unix.IN_OPEN)
		require.NoError(t, err)
	}
	opened := func(script string) bool {
		sh(t, box, script)
		require.NoError(t, box.Changes(t.Context(), io.Discard))
		n, _ := unix.Read(watcher, make([]byte, 4096))
		return n > 0
	}
	assert.False(t, opened("echo 1 >>a/b/f"))
	assert.True(t, opened("echo 1 >>b/f"))
}

func TestASharedBaseCountsAsDisk(t *testing.T) {
	f := newBased(t)
	spec := f.spec()
	spec.Resources.Disk = 8 * contract.MiB
	p := f.pair(spec)
	assert.Contains(t, p.sh("head -c 3M /dev/zero >/tmp/a; head -c 4M /dev/zero >more; rm more /tmp/a"), "No space left")
	p.sh("truncate -s 7500K sparse")
	require.ErrorIs(t, p.shared.Changes(t.Context(), io.Discard), sandbox.ErrTooLarge)
	p.sh("rm big")

	// This fits only where the file that it deletes makes room.
	spec = f.spec(p.changes())
	spec.Resources.Disk = 8 * contract.MiB
	f.create(spec, "tmpfs")
}

func TestABaseIsCopiedWhereAnOverlayWouldDiffer(t *testing.T) {
	f := newBased(t)
	for _, change := range []func(*sandbox.Spec){
		func(s *sandbox.Spec) { s.Resources.Disk = 4 * contract.MiB },
		func(s *sandbox.Spec) { s.Base.Extent.LongestFolder = 256 },
		func(s *sandbox.Spec) { s.Mounts = []sandbox.Mount{{Path: "/workspace/b", Size: 1 << 20}} },
		func(s *sandbox.Spec) { // the executor does not look where the base's link leads
			var archive bytes.Buffer
			out := layer.NewWriter(&archive)
			require.NoError(t, errors.Join(out.Add(layer.Entry{Path: "/workspace/l", Kind: layer.Dir, Mode: 0o755}, nil), out.Close()))
			s.Layers = append(s.Layers, layerOf(archive.Bytes()))
			s.Mounts = []sandbox.Mount{{Path: "/workspace/l/absent", Size: 1 << 20}}
		},
		func(s *sandbox.Spec) {
			s.Base.Folder = func(context.Context, string, func(string) error) (string, error) { return "", os.ErrPermission }
		},
		func(s *sandbox.Spec) { // no overlay can be mounted on this
			s.Base.Folder = func(context.Context, string, func(string) error) (string, error) { return "/proc/sys", nil }
		},
	} {
		spec := f.spec()
		change(&spec)
		assert.Equal(t, "a\n", sh(t, f.create(spec, "tmpfs"), "readlink b/l"))
	}
}
