package filetar

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tarOf takes "folder/", "link -> target" and the names of files, which hold their own name.
func tarOf(t testing.TB, entries ...string) *bytes.Buffer {
	var b bytes.Buffer
	archive := tar.NewWriter(&b)
	for _, entry := range entries {
		h := &tar.Header{Name: entry, Typeflag: tar.TypeReg, Mode: 0o4755, Size: int64(len(entry)), Uid: 7}
		if name, target, ok := strings.Cut(entry, " -> "); ok {
			h = &tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}
		} else if strings.HasSuffix(entry, "/") {
			h = &tar.Header{Name: entry, Typeflag: tar.TypeDir, Mode: 0o555}
		}
		require.NoError(t, add(archive, h, strings.NewReader(entry)))
	}
	require.NoError(t, archive.Close())
	return &b
}

func names(t *testing.T, r io.Reader) (all []string) {
	require.NoError(t, walk(r, func(h *tar.Header, _ io.Reader) error {
		all = append(all, h.Name)
		return nil
	}))
	return all
}

func TestAFolderSurvivesTheTrip(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, Unpack(tarOf(t, "src/", "src/a/", "src/a/run", "src/\xff", "src/link -> /nowhere"), filepath.Join(dir, "first")))
	var packed bytes.Buffer
	require.NoError(t, Pack(&packed, filepath.Join(dir, "first"), "."))
	assert.Equal(t, []string{".", "a", "a/run", "link", "\xff"}, names(t, bytes.NewReader(packed.Bytes())))
	require.NoError(t, Unpack(&packed, filepath.Join(dir, "second")))

	content, err := os.ReadFile(filepath.Join(dir, "second/a/run"))
	require.NoError(t, err)
	assert.Equal(t, "src/a/run", string(content))
	info, err := os.Stat(filepath.Join(dir, "second/a/run"))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o700), info.Mode()&^0o077, "it can be run, and is not setuid")
	target, err := os.Readlink(filepath.Join(dir, "second/link"))
	require.NoError(t, err)
	assert.Equal(t, "/nowhere", target)
}

func TestNothingIsWrittenBesideTheDestination(t *testing.T) {
	for _, entries := range [][]string{
		{"../beside/x"}, {"/beside/x"}, {"top/", "top/../beside/x"}, {"top/", "beside/", "beside/x"},
		{"top -> beside", "top/x"}, {"top/", "top/l -> ../beside", "top/l/x"}, {"top/", "top/l -> ../beside", "top/l/", "top/l/x"},
		{"top/", "top/l/", "top/l -> ../beside", "top/l/x"}, {"top", "top2"},
	} {
		dir := t.TempDir()
		require.NoError(t, os.Mkdir(filepath.Join(dir, "beside"), 0o755))
		require.Error(t, Unpack(tarOf(t, entries...), filepath.Join(dir, "out")), entries)
		assert.NoFileExists(t, filepath.Join(dir, "beside/x"), entries)
	}
}

func TestAFileThatIsCutLeavesTheOldOne(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "out"), []byte("old"), 0o644))
	require.Error(t, Unpack(io.LimitReader(tarOf(t, "longer"), 512+3), filepath.Join(dir, "out")))
	content, err := os.ReadFile(filepath.Join(dir, "out"))
	require.NoError(t, err)
	assert.Equal(t, "old", string(content))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestOnlyFilesFoldersAndLinksAreTaken(t *testing.T) {
	var device bytes.Buffer
	require.NoError(t, add(tar.NewWriter(&device), &tar.Header{Name: "null", Typeflag: tar.TypeChar}, nil))
	for _, r := range []io.Reader{&device, strings.NewReader(strings.Repeat("no tar file", 100))} {
		require.ErrorIs(t, Unpack(r, filepath.Join(t.TempDir(), "out")), ErrMalformed)
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(tarOf(f, "src/", "src/a/", "src/a/run", "src/link -> ..").Bytes())
	f.Add(tarOf(f, "./", "up -> ..", "up/beside").Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		dir := t.TempDir()
		_ = Unpack(bytes.NewReader(data), filepath.Join(dir, "to")) // a refusal must leave nothing beside it either
		made, err := os.ReadDir(dir)
		require.NoError(t, err)
		for _, entry := range made {
			require.Equal(t, "to", entry.Name())
		}
	})
}
