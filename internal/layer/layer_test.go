package layer_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/layer"
)

type item struct {
	layer.Entry
	content string
}

var (
	then   = time.Unix(1_600_000_000, 123_456_789)
	sample = []item{
		{layer.Entry{Path: "/a", Kind: layer.Dir, Mode: 0o555, ModTime: then}, ""},
		{layer.Entry{Path: "/a/not utf-8 \xff\n", Kind: layer.File, Mode: 0o640, Size: 3, ModTime: then}, "a\x00c"},
		{layer.Entry{Path: "/" + strings.Repeat("long/", 100) + "empty", Kind: layer.File, ModTime: time.Unix(-1, 5)}, ""},
		{layer.Entry{Path: "/link", Kind: layer.Symlink, Mode: 0o777, Target: "../\xfe" + strings.Repeat("x", 200), ModTime: then}, ""},
		{layer.Entry{Path: "/gone", Kind: layer.Deleted, ModTime: then}, ""},
	}
)

func encode(t testing.TB, items []item) []byte {
	var buffer bytes.Buffer
	w := layer.NewWriter(&buffer)
	for _, i := range items {
		require.NoError(t, w.Add(i.Entry, strings.NewReader(i.content)))
	}
	require.NoError(t, w.Close())
	return buffer.Bytes()
}

func decode(r io.Reader) (items []item, err error) {
	err = layer.Walk(r, func(e layer.Entry, r io.Reader) error {
		content, err := io.ReadAll(r)
		if err == nil {
			items = append(items, item{e, string(content)})
		}
		return err
	})
	return items, err
}

func archive(t testing.TB, header tar.Header) []byte {
	var buffer bytes.Buffer
	w := tar.NewWriter(&buffer)
	require.NoError(t, w.WriteHeader(&header))
	require.NoError(t, w.Close())
	return buffer.Bytes()
}

func TestRoundTrip(t *testing.T) {
	items, err := decode(bytes.NewReader(encode(t, sample)))
	require.NoError(t, err)
	assert.Equal(t, sample, items)
}

func TestNoEntriesIsNoBytes(t *testing.T) {
	assert.Empty(t, encode(t, nil))
	items, err := decode(strings.NewReader(""))
	require.NoError(t, err)
	assert.Empty(t, items)
}

func TestWalkRefusesUncleanNames(t *testing.T) {
	for _, name := range []string{"", ".", "..", "../a", "a/../b", "/a", "a//b", "./a", "a/"} {
		_, err := decode(bytes.NewReader(archive(t, tar.Header{Name: name, Typeflag: tar.TypeDir})))
		assert.ErrorIs(t, err, layer.ErrMalformed, name)
	}
}

func TestWalkRefusesOtherTypes(t *testing.T) {
	for _, kind := range []byte{tar.TypeLink, tar.TypeBlock, tar.TypeFifo, tar.TypeCont} {
		_, err := decode(bytes.NewReader(archive(t, tar.Header{Name: "a", Typeflag: kind})))
		assert.ErrorIs(t, err, layer.ErrMalformed, string(kind))
	}
}

func TestWalkRefusesSparseFiles(t *testing.T) {
	// The standard writer drops these records, so they are written under another name of the same length.
	records := map[string]string{"XXX.sparse.major": "0", "XXX.sparse.minor": "1", "XXX.sparse.numblocks": "0", "XXX.sparse.size": "1000000"}
	content := bytes.ReplaceAll(archive(t, tar.Header{Name: "a", Typeflag: tar.TypeReg, PAXRecords: records}), []byte("XXX."), []byte("GNU."))
	_, err := decode(bytes.NewReader(content))
	assert.ErrorIs(t, err, layer.ErrMalformed)
}

func TestWalkKeepsOnlyPermissions(t *testing.T) {
	items, err := decode(bytes.NewReader(archive(t, tar.Header{Name: "a", Typeflag: tar.TypeReg, Mode: 0o7755})))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o755), items[0].Mode)
}

func TestWalkReadsToTheEnd(t *testing.T) {
	mismatch := errors.New("wrong digest")
	_, err := decode(io.MultiReader(bytes.NewReader(encode(t, sample)), iotest.ErrReader(mismatch)))
	assert.ErrorIs(t, err, mismatch)
}

func TestCutContentIsAnError(t *testing.T) {
	whole := encode(t, sample)
	_, err := decode(bytes.NewReader(whole[:bytes.Index(whole, []byte("a\x00c"))+1]))
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.Error(t, layer.NewWriter(io.Discard).Add(sample[1].Entry, strings.NewReader("a")))
}

func TestWithin(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"/a", "/a"}: true, {"/a/b", "/a"}: true, {"/a", "/"}: true, {"/", "/"}: true,
		{"/ab", "/a"}: false, {"/a", "/a/b"}: false, {"/", "/a"}: false,
	} {
		assert.Equal(t, want, layer.Within(pair[0], pair[1]), pair)
	}
}

// FuzzWalk checks that whatever Walk accepts is safe to act on, and can be written again unchanged.
func FuzzWalk(f *testing.F) {
	for i := range sample {
		f.Add(encode(f, sample[i:i+1]))
	}
	f.Add(archive(f, tar.Header{Name: "../a", Typeflag: tar.TypeReg, Format: tar.FormatGNU}))
	f.Fuzz(func(t *testing.T, input []byte) {
		items, _ := decode(bytes.NewReader(input))
		total := 0
		for _, i := range items {
			require.Equal(t, path.Join("/", i.Path), i.Path)
			require.NotEqual(t, "/", i.Path)
			require.NotContains(t, i.Path+i.Target, "\x00")
			require.Equal(t, i.Mode.Perm(), i.Mode)
			require.Len(t, i.content, int(i.Size))
			total += len(i.content)
		}
		require.LessOrEqual(t, total, len(input))
		again, err := decode(bytes.NewReader(encode(t, items)))
		require.NoError(t, err)
		require.Len(t, again, len(items))
		for n, i := range items {
			i.ModTime = again[n].ModTime // the zero time is written as the epoch
			require.Equal(t, i, again[n])
		}
	})
}
