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
	dir := t.TempDir()
	b, other := Folder(dir), Folder(t.TempDir())
	stored, err := b.PutBytes([]byte("abc"))
	require.NoError(t, err)
	damage(t, dir, stored, "abd")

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

func damage(t *testing.T, dir string, stored events.Blob, with string) {
	t.Helper()
	path := filepath.Join(dir, stored.Digest[len(digestPrefix):])
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.WriteFile(path, []byte(with), 0o600))
}

func requireEmpty(t *testing.T, b Bucket) {
	t.Helper()
	entries, err := b.list("")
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
	for _, name := range []string{"..", "../secret", "", "."} {
		require.ErrorContains(t, Folder(filepath.Join(dir, "bucket")).Delete(name), "is not a name")
	}
}

func TestAJobKeepsItsShareOfAnExpiredUpload(t *testing.T) {
	s := Folder(t.TempDir())
	uploads, job := s.In("acme", "uploads").Expiring(), s.In("acme", "job")
	stored, err := uploads.PutBytes([]byte("feed"))
	require.NoError(t, err)
	require.ErrorIs(t, job.Share(s.In("other"), stored.Digest), fs.ErrNotExist)
	require.NoError(t, job.Share(uploads, stored.Digest))

	require.NoError(t, uploads.Expire(time.Now().Add(-time.Hour)))
	_, err = uploads.Stat(stored.Digest)
	require.NoError(t, err)

	require.NoError(t, uploads.Expire(time.Now().Add(time.Hour)))
	_, err = uploads.Stat(stored.Digest)
	require.ErrorIs(t, err, fs.ErrNotExist)
	data, err := job.Read(stored.Digest)
	require.NoError(t, err)
	require.Equal(t, "feed", string(data))
}
