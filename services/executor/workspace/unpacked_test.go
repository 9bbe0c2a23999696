//go:build linux

package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// filler counts the folders that it fills.
type filler struct{ atomic.Int32 }

func (f *filler) fill(dir string) error {
	f.Add(1)
	return os.WriteFile(dir+"/file", nil, 0o600)
}

func (f *filler) folderOf(t *testing.T, b *Base) string {
	dir, err := b.Shared(0).Folder(t.Context(), "v", f.fill)
	if assert.NoError(t, err) { // it may be on another goroutine than the test's
		assert.FileExists(t, dir+"/file")
	}
	return dir
}

func TestABaseIsUnpackedOnceForEachTenantAndBoot(t *testing.T) {
	f, filled := setup(t), &filler{}
	o := f.folder("1")
	b := f.base(o)
	var boxes sync.WaitGroup
	for range 4 {
		boxes.Go(func() { filled.folderOf(t, b) })
	}
	boxes.Wait()
	f.restart()
	dir := filled.folderOf(t, f.base(o))
	assert.EqualValues(t, 1, filled.Load())

	other, err := f.cache.Base(t.Context(), "other", o)
	require.NoError(t, err)
	defer other.Release()
	assert.NotEqual(t, dir, filled.folderOf(t, other))

	earlier := filepath.Join(filepath.Dir(dir), "an-earlier-boot-v")
	require.NoError(t, os.Rename(dir, earlier))
	f.restart()
	filled.folderOf(t, f.base(o))
	assert.EqualValues(t, 3, filled.Load())
	assert.NoDirExists(t, earlier)
}

func TestAHalfUnpackedBaseIsNeverUsed(t *testing.T) {
	f, filled := setup(t), &filler{}
	b := f.base(f.folder("1"))
	ctx, cancel := context.WithCancel(t.Context())
	_, err := b.Shared(0).Folder(ctx, "v", func(dir string) error {
		cancel()
		return errors.Join(os.WriteFile(dir+"/half", nil, 0o600), ctx.Err())
	})
	require.ErrorIs(t, err, context.Canceled)
	assert.Empty(t, sh(t, f.dir, "find . -name half"))
	filled.folderOf(t, b)

	// A failure that is not the job's own would only come again.
	b, unfit := f.base(f.folder("2")), errors.New("unfit")
	for _, fill := range []func(string) error{func(string) error { return unfit }, filled.fill} {
		_, err = b.Shared(0).Folder(t.Context(), "v", fill)
		require.ErrorIs(t, err, unfit)
	}
	assert.Equal(t, b.entry.manifest.Stored, b.entry.size(), "no folder is counted")
}

func TestAnUnpackedBaseCountsInTheCacheAndStaysWhileInUse(t *testing.T) {
	f, filled := setup(t), &filler{}
	o := f.folder("1")
	b := f.base(o)
	stored := b.entry.size()
	dir := filled.folderOf(t, b)
	f.restart()
	f.cache.maxBytes = stored
	b = f.base(o)
	assert.DirExists(t, dir)
	b.Release()
	assert.NoDirExists(t, dir)
}
