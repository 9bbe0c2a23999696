package shell

import (
	"archive/tar"
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

var (
	twoDisks = disks{{size: 100, writable: true}, {mount: "/w/m", size: 100, writable: true}}
	underW   = twoDisks.parts([]string{"/w"})
)

// list parses entries, each a line and a link's target, as of the second 100.
func list(entries ...string) ([]tree, error) {
	return parseListing([]byte("100.0\x00d 755 0 1.0 1.0 1 0/w\x00\x00"+strings.Join(entries, "\x00")+"\x00\x00"), twoDisks, underW)
}

func TestAListingHoldsOnlyWhatWasAskedFor(t *testing.T) {
	trees, err := list(
		"f 4755 1 -2.2500000000 1.0 2 0/w/a b", "", "f 644 1 1.0 99.99 3 0/w/fresh", "", "l 777 4 1.0 1.0 4 0/w/l", "/etc",
		"f 644 1 1.0 1.0 5 0/w/l/passwd", "", "f 644 1 1.0 1.0 6 0/etc", "", "f 644 1 1.0 1.0 7 0/w/no/folder", "",
		"d 755 0 1.0 1.0 8 0/w/m", "", "p 644 0 1.0 1.0 9 0/w/pipe", "", "f 644 1 1.0 1.0 10 1/w/x", "", "d 755 0 1.0 1.0 11 1/w/m", "")
	require.NoError(t, err)
	assert.Equal(t, []string{"/w", "/w/a b", "/w/fresh", "/w/l"}, slices.Sorted(maps.Keys(trees[0])))
	assert.Equal(t, []string{"/w/m"}, slices.Sorted(maps.Keys(trees[1])))
	assert.Equal(t, item{Entry: layer.Entry{Path: "/w/a b", Kind: layer.File, Mode: 0o755, Size: 1, ModTime: time.Unix(-2, 250_000_000)}, stamp: "2 1.0"}, trees[0]["/w/a b"])
	assert.Empty(t, trees[0]["/w/fresh"].stamp, "another change could get the same time")
}

func TestABadListingIsRefused(t *testing.T) {
	for line, want := range map[string]error{
		"f 644 1 1.0 1.0 2 0/w/../../etc": errListing, "f 644 1 1.0 1.0 2 7/w/a": errListing, "f 644 1 1.0 1.0 2 -1/w/a": errListing,
		"f 644 -1 1.0 1.0 2 0/w/a": errListing, "f 644 1": errListing, "f 644 1 soon 1.0 2 0/w/a": errListing,
		"f 644 101 1.0 1.0 2 0/w/a": sandbox.ErrTooLarge, "f 644 9223372036854775807 1.0 1.0 2 0/w/a": sandbox.ErrTooLarge,
		"f 644 1 1.0 1.0 2 0/w/" + strings.Repeat("n", 256): sandbox.ErrTooLarge,
	} {
		_, err := list(line, "")
		require.ErrorIs(t, err, want, line)
	}
}

func TestAListingHasNoMoreFilesThanItsDiskCould(t *testing.T) {
	var entries []string
	for n := range 2 * twoDisks[0].files() {
		entries = append(entries, fmt.Sprint("f 644 0 1.0 1.0 2 0/w/", n), "")
	}
	_, err := list(entries[2:]...)
	require.NoError(t, err)
	_, err = list(entries...)
	require.ErrorContains(t, err, "more than 2048 files")
}

func TestOnlyTheFilesThatWereAskedForAreIndexed(t *testing.T) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range []string{"0/w/b", "0/w/unasked", "0/w/a"} {
		require.NoError(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o4755}))
	}
	require.NoError(t, w.Close())
	files, err := index(bytes.NewReader(archive.Bytes()), []string{"0/w/b", "0/w/a", "0/w/unsent"}, 100)
	require.NoError(t, err)
	assert.Equal(t, []string{"0/w/a", "0/w/b"}, slices.Sorted(maps.Keys(files)))
	assert.Equal(t, packedFile{mode: 0o755, modTime: time.Unix(0, 0), offset: 512}, files["0/w/b"])
}

// FuzzListing holds whatever is accepted to what parseListing promises.
func FuzzListing(f *testing.F) {
	f.Add("100.0\x00d 755 0 1.0 1.0 1 0/w\x00\x00f 644 9 1.0 1.0 2 0/w/a\x00\x00l 777 4 1.0 1.0 4 0/w/l\x00/etc\x00" +
		"d 755 0 1.0 1.0 3 1/w/m\x00\x00f 644 1 1.0 1.0 5 0/w/l/x\x00\x00\x00abc  0/w/a\x00")
	f.Fuzz(func(t *testing.T, text string) {
		trees, err := parseListing([]byte(text), twoDisks, underW)
		if err != nil {
			return
		}
		for disk, tree := range trees {
			var used int64
			for p, found := range tree {
				used += found.Size
				require.Equal(t, path.Clean(p), found.Path)
				require.True(t, layer.Within(p, "/w") && twoDisks.holder(p) == disk, p)
				require.True(t, slices.Contains(underW, part{disk, p}) || tree[path.Dir(p)].Kind == layer.Dir, p)
				require.Equal(t, found.Kind == layer.Symlink, found.Target != "")
				require.Equal(t, found.Mode.Perm(), found.Mode)
			}
			require.True(t, 0 <= used && used <= twoDisks[disk].size)
		}
	})
}
