package unpack

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

var built = time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)

// tarOf makes a layer of entries written as "folder/", "file=content", "link->target", "hard=>target",
// "device!" or just "name". It leaves out one that tar cannot hold.
func tarOf(entries ...string) []byte {
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	for _, entry := range entries {
		h, content := tar.Header{Mode: 0o644, ModTime: built}, ""
		var found bool
		if h.Name, h.Linkname, found = strings.Cut(entry, "->"); found {
			h.Typeflag = tar.TypeSymlink
		} else if h.Name, h.Linkname, found = strings.Cut(entry, "=>"); found {
			h.Typeflag = tar.TypeLink
		} else if h.Name, found = strings.CutSuffix(entry, "!"); found {
			h.Typeflag = tar.TypeChar
		} else if h.Name, content, found = strings.Cut(entry, "="); !found && strings.HasSuffix(entry, "/") {
			h.Typeflag = tar.TypeDir
		}
		if h.Size = int64(len(content)); w.WriteHeader(&h) == nil {
			_, _ = io.WriteString(w, content)
		}
	}
	_ = w.Close()
	return layer.Bytes()
}

// layersOf reads layers that are parted by "|", of entries that are parted by spaces.
func layersOf(text string) (layers [][]byte) {
	for layer := range strings.SplitSeq(text, "|") {
		layers = append(layers, tarOf(strings.Fields(layer)...))
	}
	return layers
}

// listing writes a folder's content as tarOf reads it.
func listing(t testing.TB, dir string) string {
	var entries []string
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, dir+"/")
		switch {
		case err != nil || path == dir:
		case entry.IsDir():
			entries = append(entries, name+"/")
		case entry.Type() == fs.ModeSymlink:
			target, _ := os.Readlink(path)
			entries = append(entries, name+"->"+target)
		default:
			require.True(t, entry.Type().IsRegular(), name)
			var content []byte
			content, err = os.ReadFile(path)
			entries = append(entries, name+"="+string(content))
		}
		return err
	}))
	return strings.Join(entries, " ")
}

var roomy = Options{MaxSize: 16 << 20, MaxEntries: 1000}

// unpack fails the test if anything beside the tree was touched. The tree lies deep enough in the test's own folder
// that the ".." of these tests would stay there even if they were followed.
func unpack(t testing.TB, o Options, layers func(outside string) [][]byte) (dir string, size int64, err error) {
	around := filepath.Join(t.TempDir(), "1", "2", "3")
	outside := filepath.Join(around, "outside")
	require.NoError(t, os.MkdirAll(outside, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(outside, "secret"), []byte("kept"), 0o600))
	state := func() string {
		folder, file := stat(t, outside), stat(t, outside, "secret")
		return fmt.Sprint(listing(t, outside), folder.Mode(), folder.ModTime(), file.Mode(), file.ModTime(), file.Sys().(*syscall.Stat_t).Nlink)
	}
	before := state()
	defer func() {
		assert.Equal(t, before, state())
		beside, _ := os.ReadDir(around)
		assert.Len(t, beside, 2)
	}()

	dir = filepath.Join(around, "root")
	tree, err := New(dir, o)
	require.NoError(t, err)
	defer tree.Close()
	for _, layer := range layers(outside) {
		if err := tree.Apply(t.Context(), bytes.NewReader(layer)); err != nil {
			return dir, 0, err
		}
	}
	size, err = tree.Finish()
	return dir, size, err
}

func written(text string) func(string) [][]byte {
	return func(outside string) [][]byte { return layersOf(strings.ReplaceAll(text, "$OUTSIDE", outside)) }
}

func given(layers ...[]byte) func(string) [][]byte { return func(string) [][]byte { return layers } }

func stat(t testing.TB, parts ...string) fs.FileInfo {
	info, err := os.Lstat(filepath.Join(parts...))
	require.NoError(t, err)
	return info
}

var merges = map[string]struct{ layers, want string }{
	"folders that go without saying":     {"./a/b/c=1 /d=2", "a/ a/b/ a/b/c=1 d=2"},
	"folders merge":                      {"a/ a/x=1 a/y=1 | a/ a/y=2", "a/ a/x=1 a/y=2"},
	"the last of one name wins":          {"a=1 a=2", "a=2"},
	"a file over a folder":               {"a/b/c=1 | a=2", "a=2"},
	"a folder over a file":               {"a=1 | a/ a/b=2", "a/ a/b=2"},
	"an unlisted folder over a file":     {"a=1 | a/b/c=2", "a/ a/b/ a/b/c=2"},
	"a folder over a link":               {"d/x=1 a->d | a/ a/y=2", "a/ a/y=2 d/ d/x=1"},
	"a file over a link":                 {"f=1 a->f | a=2", "a=2 f=1"},
	"through a relative link":            {"usr/lib/ lib->usr/lib | lib/x=1", "lib->usr/lib usr/ usr/lib/ usr/lib/x=1"},
	"through an absolute link":           {"var/run->/run | var/run/x=1", "run/ run/x=1 var/ var/run->/run"},
	"a whiteout":                         {"a=1 b/c=1 d=1 | .wh.a .wh.b .wh.absent no/.wh.x d/.wh.x", "d=1"},
	"a whiteout of a link":               {"d/x=1 a->d | .wh.a", "d/ d/x=1"},
	"a whiteout before its own layer":    {"a=1 | .wh.a a=2", "a=2"},
	"a whiteout after its own layer":     {"a=1 | a=2 .wh.a", "a=2"},
	"a whiteout of a folder made again":  {"a/x=1 | a/y=2 .wh.a", "a/ a/y=2"},
	"a whiteout under a replaced folder": {"a/x=1 d/x=1 | a->d a/.wh.x a/.wh..wh..opq", "a->d d/ d/x=1"},
	"a whiteout through a lower link":    {"d/x=1 a->d | a/.wh.x", "a->d d/"},
	"opaque, first":                      {"a/x=1 a/b/y=1 c=1 | a/.wh..wh..opq a/b/z=2", "a/ a/b/ a/b/z=2 c=1"},
	"opaque, last":                       {"a/x=1 a/b/y=1 c=1 | a/b/z=2 a/.wh..wh..opq", "a/ a/b/ a/b/z=2 c=1"},
	"an opaque root":                     {"a=1 | b=2 .wh..wh..opq | c=3", "b=2 c=3"},
	"the bookkeeping of aufs":            {".wh..wh.aufs .wh..wh.plnk/ .wh..wh.plnk/1=x a=1", "a=1"},
	"a hard link keeps the old content":  {"a=1 | b=>a | a=2", "a=2 b=1"},
	"a hard link outlives its target":    {"a=1 | b=>/a .wh.a", "b=1"},
	"a hard link to itself":              {"a=1 a=>./a", "a=1"},
	"a hard link to a link":              {"f=1 a->f b=>a", "a->f b->f f=1"},
	"devices and their other names":      {"a=1 | a! b=>a", ""},
	"a link that climbs":                 {"up->../../.. up/x=1", "up->../../.. x=1"},
	"a link to beside the tree":          {"a->../outside a/secret=1", "a->../outside outside/ outside/secret=1"},
}

func TestLayersMerge(t *testing.T) {
	t.Parallel()
	for name, c := range merges {
		t.Run(name, func(t *testing.T) {
			dir, _, err := unpack(t, roomy, written(c.layers))
			require.NoError(t, err)
			assert.Equal(t, c.want, listing(t, dir))
		})
	}
}

// Each of these is unpacked, inside the tree.
var escapes = []string{
	"$OUTSIDE/secret=lost",
	"a->$OUTSIDE a/secret=lost a/new=1",
	"a->$OUTSIDE | a/.wh.secret a/.wh..wh..opq",
	"a->../outside | a/.wh.secret a/.wh..wh..opq",
	"a->$OUTSIDE/secret | a=lost",
	"a->$OUTSIDE | a/",
	"a->$OUTSIDE/secret b=>a | b=lost",
	"a/b/ | a->$OUTSIDE/..",
	"a/outside/ | a->..",
	"a->b/.. b->. a/outside/secret=lost",
}

func TestNothingOutsideIsTouched(t *testing.T) {
	t.Parallel()
	for _, layers := range escapes {
		_, _, err := unpack(t, roomy, written(layers))
		require.NoError(t, err, layers)
	}
}

var refusals = map[string]string{
	"../outside/secret=lost":      "leads out",
	"a/../../outside/secret=lost": "leads out",
	"../outside/.wh.secret":       "leads out",
	"a=>../outside/secret":        "leads out",
	"a=>$OUTSIDE/secret":          "no file of the image",
	"a->$OUTSIDE b=>a/secret":     "no file of the image",
	"d/ a=>d":                     "no file of the image",
	"d/x=1 d=>d/x":                "no file of the image",
	".wh...":                      "names no file",
	"a/.wh..":                     "names no file",
	".wh.":                        "names no file",
	".->$OUTSIDE":                 "must be a folder",
	"a->":                         "link to nothing",
	"a->b b->a a/x=1":             "too many levels",
	strings.Repeat("a", 256):      "too long",
	strings.Repeat("a/", 200):     "levels at most",
	"a->" + strings.Repeat("b/", 200) + " a/x=1": "levels at most",
}

func TestBadLayersAreRefused(t *testing.T) {
	t.Parallel()
	refused := func(layers func(string) [][]byte, want string) {
		_, _, err := unpack(t, roomy, layers)
		var refusal *Refusal
		require.ErrorAs(t, err, &refusal, want)
		assert.False(t, refusal.TooLarge)
		assert.ErrorContains(t, err, want)
	}
	for layers, want := range refusals {
		refused(written(layers), want)
	}
	refused(given(bytes.Repeat([]byte("not tar "), 100)), "invalid tar header")
	refused(given(tarOf("a=content")[:515]), "unexpected EOF")
}

func TestBombsAreRefused(t *testing.T) {
	t.Parallel()
	var huge bytes.Buffer
	require.NoError(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "huge", Size: 1<<63 - 1}))
	third := "a=" + strings.Repeat("x", 22<<10)
	for name, layers := range map[string]func(string) [][]byte{
		"a size that overflows": given(huge.Bytes()),
		"layers that add up":    written(third + "|" + third + "|" + third),
		"entries":               written(strings.Repeat(".wh.a ", 11)),
		"unlisted folders":      written(strings.Repeat("a/", 11)),
		"padding":               given(make([]byte, 1<<20)),
	} {
		_, _, err := unpack(t, Options{MaxSize: 64 << 10, MaxEntries: 10}, layers)
		var refusal *Refusal
		require.ErrorAs(t, err, &refusal, name)
		assert.True(t, refusal.TooLarge, name)
	}
}

func TestWhatAnEntryKeeps(t *testing.T) {
	t.Parallel()
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	attributes := map[string]string{"SCHILY.xattr.user.overlay.opaque": "y"}
	want := map[string]fs.FileMode{}
	for _, e := range []struct {
		tar.Header
		want fs.FileMode
	}{
		{tar.Header{Name: "closed/", Typeflag: tar.TypeDir, PAXRecords: attributes}, fs.ModeDir | 0o700},
		{tar.Header{Name: "closed/shadow"}, 0o400},
		{tar.Header{Name: "fixed/", Typeflag: tar.TypeDir, Mode: 0o2555}, fs.ModeDir | 0o755},
		{tar.Header{Name: "fixed/su", Mode: 0o6555}, 0o555},
		{tar.Header{Name: "tmp/", Typeflag: tar.TypeDir, Mode: 0o1777}, fs.ModeDir | fs.ModeSticky | 0o777},
		{tar.Header{Name: "tmp/link", Typeflag: tar.TypeSymlink, Linkname: "/absent"}, fs.ModeSymlink},
		{tar.Header{Name: "tmp/su", Typeflag: tar.TypeLink, Linkname: "fixed/su", Mode: 0o4777}, 0o555},
	} {
		e.ModTime, e.Uid, e.Gid, want[e.Name] = built, 7, 7, e.want
		require.NoError(t, w.WriteHeader(&e.Header))
	}
	o, grown := roomy, int64(0)
	o.Grow = func(bytes int64) { grown += bytes }
	if o.Owner = (&Owner{UID: os.Geteuid(), GID: os.Getegid()}); o.Owner.UID == 0 {
		o.Owner = &Owner{UID: 1234, GID: 5678}
	}
	dir, size, err := unpack(t, o, given(layer.Bytes()))
	require.NoError(t, err)

	for name, mode := range want {
		info := stat(t, dir, name)
		if mode != fs.ModeSymlink {
			assert.Equal(t, mode, info.Mode(), name)
		}
		assert.Equal(t, built, info.ModTime().UTC(), name)
		ids := info.Sys().(*syscall.Stat_t)
		owner := Owner{int(ids.Uid), int(ids.Gid)}
		assert.Equal(t, *o.Owner, owner, name)
	}
	assert.True(t, os.SameFile(stat(t, dir, "fixed/su"), stat(t, dir, "tmp/su")))
	_, err = unix.Getxattr(filepath.Join(dir, "closed"), "user.overlay.opaque", nil)
	require.Error(t, err)
	assert.EqualValues(t, 7*block, size, "the root counts, and a second name does not")
	assert.EqualValues(t, 7*block, grown)
}

func TestTheReadersErrorIsNotTheImages(t *testing.T) {
	t.Parallel()
	broken := errors.New("broken")
	layer := tarOf("a=content")
	for name, sent := range map[string][]byte{"in a header": layer[:100], "in a file": layer[:515], "after the end": layer, "after a bad entry": tarOf("../a")} {
		tree, err := New(filepath.Join(t.TempDir(), "root"), roomy)
		require.NoError(t, err)
		assert.Equal(t, broken, tree.Apply(t.Context(), io.MultiReader(bytes.NewReader(sent), iotest.ErrReader(broken))), name)

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, tree.Apply(ctx, bytes.NewReader(layer)), context.Canceled)
		require.NoError(t, tree.Close())
	}
}

// FuzzUnpack takes layers as text, which reaches deep, and one as bytes, which reaches the rest of the format.
func FuzzUnpack(f *testing.F) {
	for _, c := range merges {
		f.Add(c.layers, []byte{})
	}
	for _, layers := range escapes {
		f.Add(layers, tarOf("a/x=1", "b=>a/x", ".wh.a"))
	}
	f.Fuzz(func(t *testing.T, text string, raw []byte) {
		dir, size, err := unpack(t, roomy, func(outside string) [][]byte { return append(written(text)(outside), raw) })
		if err != nil {
			var refusal *Refusal
			require.ErrorAs(t, err, &refusal, "an image must not pass for a fault of the platform")
		}
		assert.LessOrEqual(t, size, roomy.MaxSize+block)
		listing(t, dir) // fails on what is no folder, file or link
	})
}
