//go:build linux

package store

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/layer"
)

// filled returns a store in a new folder, with so many files of one size in /w.
func filled(t testing.TB, files, size int) (*Store, string) {
	dir := t.TempDir()
	root, err := unix.Open(dir, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	require.NoError(t, err)
	t.Cleanup(func() { unix.Close(root) })
	s, content := New(root, 4<<30), strings.Repeat("x", size)
	for i := range files {
		e := layer.Entry{Path: fmt.Sprint("/w/", i/100, "/", i), Kind: layer.File, Mode: 0o644, Size: int64(size), ModTime: time.Unix(1, 0)}
		require.NoError(t, s.apply(e, strings.NewReader(content)))
	}
	require.NoError(t, s.Settle())
	time.Sleep(2 * tick)
	s.Stamp()
	return s, dir
}

// bytesRead is the kernel's count for this thread.
func bytesRead(t testing.TB) (n int) {
	text, err := os.ReadFile("/proc/thread-self/io")
	require.NoError(t, err)
	_, err = fmt.Sscanf(string(text), "rchar: %d", &n)
	require.NoError(t, err)
	return n
}

// changes returns the files of the next layer, and how much was read to find them.
func changes(t testing.TB, s *Store, quick bool) (files []string, read int) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var out bytes.Buffer
	before := bytesRead(t)
	keep, err := s.Changes(t.Context(), &out, []string{"/w"}, quick)
	require.NoError(t, err)
	read = bytesRead(t) - before
	keep()
	require.NoError(t, layer.Walk(&out, func(e layer.Entry, _ io.Reader) error {
		if e.Kind != layer.Dir {
			files = append(files, e.Path)
		}
		return nil
	}))
	return files, read
}

func TestQuickChangesReadOnlyWhatWasTouched(t *testing.T) {
	const count, size = 200, 16 << 10
	s, dir := filled(t, count, size)
	// Only the stamp tells of this change.
	require.NoError(t, os.WriteFile(dir+"/w/0/7", make([]byte, size), 0o644))
	require.NoError(t, os.Chtimes(dir+"/w/0/7", time.Time{}, time.Unix(1, 0)))
	time.Sleep(2 * tick)

	files, read := changes(t, s, true)
	assert.Equal(t, []string{"/w/0/7"}, files)
	assert.Less(t, read, 3*size)

	files, read = changes(t, s, true)
	assert.Empty(t, files)
	assert.Less(t, read, size)

	files, read = changes(t, s, false)
	assert.Empty(t, files)
	assert.GreaterOrEqual(t, read, count*size)
}

// A command may replace a folder between the scan and the reading of its files.
func TestChangesFollowNoLinkThatAppearsMeanwhile(t *testing.T) {
	s, dir := filled(t, 0, 0)
	outside := t.TempDir()
	require.NoError(t, os.MkdirAll(dir+"/w/b", 0o755))
	require.NoError(t, os.WriteFile(dir+"/w/a", make([]byte, 1<<20), 0o644)) // more than is buffered
	require.NoError(t, os.WriteFile(dir+"/w/b/f", []byte("within"), 0o644))
	require.NoError(t, os.WriteFile(outside+"/f", []byte("beyond"), 0o644))
	out := &swapper{swap: func() {
		require.NoError(t, os.Rename(dir+"/w/b", dir+"/w/c"))
		require.NoError(t, os.Symlink(outside, dir+"/w/b"))
	}}
	keep, err := s.Changes(t.Context(), out, []string{"/w"}, true)
	require.NoError(t, err)
	keep()
	assert.False(t, bytes.Contains(out.written, []byte("beyond")))
	files, _ := changes(t, s, true)
	assert.Equal(t, []string{"/w/b", "/w/c/f"}, files)
}

// swapper acts once, at the first write.
type swapper struct {
	swap    func()
	written []byte
}

func (w *swapper) Write(p []byte) (int, error) {
	if w.written == nil {
		w.swap()
	}
	w.written = append(w.written, p...)
	return len(p), nil
}
