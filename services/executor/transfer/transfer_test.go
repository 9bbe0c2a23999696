package transfer_test

import (
	"archive/tar"
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/transfer"
)

func archive(t testing.TB, headers ...tar.Header) *bytes.Buffer {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, h := range headers {
		require.NoError(t, w.WriteHeader(&h))
		_, err := w.Write(bytes.Repeat([]byte("x"), int(h.Size)))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return &out
}

func file(name string) tar.Header {
	return tar.Header{Name: name, Typeflag: tar.TypeReg, Size: 3, Mode: 0o4755}
}

func TestAnArchiveGoesInAndComesOut(t *testing.T) {
	var in, out bytes.Buffer
	sent := archive(t, tar.Header{Name: "./", Typeflag: tar.TypeDir}, tar.Header{Name: "./src/", Typeflag: tar.TypeDir, Mode: 0o755},
		file("src/run"), tar.Header{Name: "src/link", Typeflag: tar.TypeSymlink, Linkname: "run", Mode: 0o777})
	require.NoError(t, transfer.Unpack(layer.NewWriter(&in), sent, "/workspace"))
	require.NoError(t, transfer.Pack(&out, &in, "/workspace/src"))

	var listed []string
	r := tar.NewReader(&out)
	for h, err := r.Next(); err == nil; h, err = r.Next() {
		content, _ := io.ReadAll(r)
		listed = append(listed, h.FileInfo().Mode().String()+" "+h.Name+" "+h.Linkname+string(content))
	}
	assert.Equal(t, []string{"drwxr-xr-x src/ ", "-rwxr-xr-x src/run xxx", "Lrwxrwxrwx src/link run"}, listed)
}

func TestABadArchiveIsTheCallersMistake(t *testing.T) {
	for name, sent := range map[string]io.Reader{
		"above":     archive(t, file("a/../../b")),
		"absolute":  archive(t, file("/etc/passwd")),
		"no name":   archive(t, file(".")),
		"deletion":  archive(t, tar.Header{Name: "a", Typeflag: tar.TypeChar}),
		"hard link": archive(t, tar.Header{Name: "a", Typeflag: tar.TypeLink, Linkname: "b"}),
		"cut short": io.LimitReader(archive(t, file("a")), 513),
		"no tar":    strings.NewReader(strings.Repeat("text", 200)),
	} {
		assert.ErrorIs(t, transfer.Unpack(layer.NewWriter(io.Discard), sent, "/workspace"), transfer.ErrArchive, name)
	}
}

func TestAGuestGivesOnlyWhatWasAskedFor(t *testing.T) {
	require.ErrorIs(t, transfer.Pack(io.Discard, archive(t, file("workspace/srcs")), "/workspace/src"), layer.ErrMalformed)
	require.ErrorIs(t, transfer.File(io.Discard, archive(t, file("workspace/src/a")), "/workspace/src"), transfer.ErrNotFile)
	require.ErrorIs(t, transfer.File(io.Discard, archive(t), "/workspace/src"), transfer.ErrNotFile)
	var content strings.Builder
	require.NoError(t, transfer.File(&content, archive(t, file("workspace/a")), "/workspace/a"))
	assert.Equal(t, "xxx", content.String())
}

// An archive is refused as the caller's mistake, or gives a sound layer that stays within its folder.
func FuzzUnpack(f *testing.F) {
	f.Add(archive(f, file("src/run"), tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "/"}).Bytes())
	f.Add(archive(f, file("a/../../b")).Bytes())
	f.Fuzz(func(t *testing.T, sent []byte) {
		if bytes.Contains(sent, []byte("GNU.sparse.")) {
			return // only a sandbox's disk bounds what that unfolds to
		}
		var made bytes.Buffer
		if err := transfer.Unpack(layer.NewWriter(&made), bytes.NewReader(sent), "/workspace"); err != nil {
			require.ErrorIs(t, err, transfer.ErrArchive)
			return
		}
		require.NoError(t, layer.Walk(&made, func(e layer.Entry, _ io.Reader) error {
			require.True(t, strings.HasPrefix(e.Path, "/workspace/"), e.Path)
			return nil
		}))
	})
}
