package blob

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
)

func TestWhatIsPutIsReadBack(t *testing.T) {
	b := Folder(filepath.Join(t.TempDir(), "new", "folder"))
	stored, err := b.PutBytes([]byte("abc"))
	require.NoError(t, err)
	require.Equal(t, events.Blob{Digest: "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad", Size: 3}, stored)

	again, err := b.PutBytes([]byte("abc"))
	require.NoError(t, err)
	require.Equal(t, stored, again)
	data, err := b.Read(stored.Digest)
	require.NoError(t, err)
	require.Equal(t, "abc", string(data))
}

func TestDamageIsFoundOnReadingAndNotCopied(t *testing.T) {
	b, other := Folder(t.TempDir()), Folder(t.TempDir())
	stored, err := b.PutBytes([]byte("abc"))
	require.NoError(t, err)
	path, _ := b.path(stored.Digest)
	require.NoError(t, os.Chmod(path, 0o600))
	require.NoError(t, os.WriteFile(path, []byte("abd"), 0o600))

	_, err = b.Read(stored.Digest)
	require.ErrorIs(t, err, ErrCorrupt)
	require.ErrorIs(t, other.Copy(b, stored.Digest), ErrCorrupt)
	requireEmpty(t, other)
}

func TestAFailedOrEmptyWriteLeavesNothing(t *testing.T) {
	b, broken := Folder(t.TempDir()), errors.New("broken")
	_, err := b.Write(func(w io.Writer) error {
		_, _ = w.Write(make([]byte, 1<<20))
		return broken
	})
	require.ErrorIs(t, err, broken)
	stored, err := b.PutBytes(nil)
	require.NoError(t, err)
	require.Equal(t, Empty, stored)
	requireEmpty(t, b)
}

func requireEmpty(t *testing.T, b Bucket) {
	t.Helper()
	entries, err := os.ReadDir(b.dir)
	require.NoError(t, err)
	require.Empty(t, entries)
}

func TestANameIsWrittenOnce(t *testing.T) {
	b := Folder(t.TempDir())
	for _, data := range []string{"first", "second"} {
		stored, err := b.PutNamed("receipt", []byte(data))
		require.NoError(t, err)
		require.Equal(t, "first", string(stored))
	}
}

func TestADigestIsNeverAPath(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "secret"), []byte("x"), 0o600))
	_, err := Folder(filepath.Join(dir, "bucket")).Open("sha256:../secret")
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestAJobKeepsItsShareOfAnExpiredUpload(t *testing.T) {
	s, job := Store(t.TempDir()), events.Ref{Tenant: "acme", ID: events.NewID()}
	stored, err := s.Uploads("acme").PutBytes([]byte("feed"))
	require.NoError(t, err)
	require.ErrorIs(t, s.Job(job).Share(s.Uploads("other"), stored.Digest), fs.ErrNotExist)
	require.NoError(t, s.Job(job).Share(s.Uploads("acme"), stored.Digest))

	require.NoError(t, s.ExpireUploads(time.Now().Add(-time.Hour)))
	_, err = s.Uploads("acme").Stat(stored.Digest)
	require.NoError(t, err)

	require.NoError(t, s.ExpireUploads(time.Now().Add(time.Hour)))
	_, err = s.Uploads("acme").Stat(stored.Digest)
	require.ErrorIs(t, err, fs.ErrNotExist)
	data, err := s.Job(job).Read(stored.Digest)
	require.NoError(t, err)
	require.Equal(t, "feed", string(data))
}
