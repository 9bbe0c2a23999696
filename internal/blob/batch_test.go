package blob

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestANamedFileComesAfterAllOfItsBatch(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "job")
	b, _ := Folder(dir).Batch()
	const blobs = 3 * batchWidth
	for i := range 2 * blobs {
		_, err := b.PutBytes([]byte(strconv.Itoa(i % blobs)))
		require.NoError(t, err)
	}
	_, err := b.PutNamed("receipt", []byte("last"))
	require.NoError(t, err)
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, files, blobs+1, "and no draft is left")
}

func TestABatchThatLostAFileIsNotCommitted(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "job")
	b, commit := Folder(dir).Batch()
	swept, err := b.draft()
	require.NoError(t, err)
	_, err = swept.Write([]byte("abc"))
	require.NoError(t, err)
	require.NoError(t, os.Remove(swept.file.Name()))
	b.batch.add("name", swept)

	err = commit()
	require.Error(t, err)
	require.False(t, Lost(err), "a seal is to try again, and not to call the file missing")
	_, err = b.PutNamed("receipt", []byte("last"))
	require.Error(t, err)
	_, err = b.Named("receipt")
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestABatchOfNothingNeedsNoFolder(t *testing.T) {
	b, commit := Folder(filepath.Join(t.TempDir(), "new", "job")).Batch()
	_, err := b.PutBytes(nil)
	require.NoError(t, err)
	require.NoError(t, commit())
}
