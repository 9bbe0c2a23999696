package executor

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// keepFiles collects into dir one artifact for each of the contents, named by its index.
func keepFiles(ctx context.Context, t *testing.T, dir string, contents ...string) (*collection, error) {
	var step bytes.Buffer
	w := layer.NewWriter(&step)
	for i, content := range contents {
		entry := layer.Entry{Path: "/workspace/" + strconv.Itoa(i), Kind: layer.File, Mode: 0o644, Size: int64(len(content))}
		require.NoError(t, w.Add(entry, strings.NewReader(content)))
	}
	require.NoError(t, w.Close())
	c := &collection{assignment: listener()}
	c.ctx, c.files, c.terms.Limits.ArtifactSize = ctx, blob.Folder(dir), contract.MiB
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(step.Bytes())), nil }
	return c, c.keepAll([]layer.Layer{open}, []string{"**"}, layer.NewWriter(io.Discard))
}

// watchOpens returns a function that counts how often a folder itself was opened, which each sync of it needs.
func watchOpens(t *testing.T, dir string) func() int {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	require.NoError(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	_, err = unix.InotifyAddWatch(fd, dir, unix.IN_OPEN)
	require.NoError(t, err)
	return func() (opens int) {
		queue := make([]byte, 1<<16)
		n, err := unix.Read(fd, queue)
		require.NoError(t, err)
		for rest := queue[:n]; len(rest) > 0; {
			name := binary.NativeEndian.Uint32(rest[unix.SizeofInotifyEvent-4:])
			if rest = rest[unix.SizeofInotifyEvent+name:]; name == 0 {
				opens++
			}
		}
		return opens
	}
}

func TestArtifactsShareOneSyncOfTheirFolderAndAreEachSearched(t *testing.T) {
	dir := t.TempDir()
	contents := []string{"one", "", "one", "it is swordfish-12345", "two", "three"}
	opens := watchOpens(t, dir)
	c, err := keepFiles(t.Context(), t, dir, contents...)
	require.NoError(t, err)
	require.Equal(t, 1, opens())
	require.Equal(t, []string{"artifacts/3"}, c.manifest.Withheld)
	for i, content := range contents {
		stored := c.manifest.Artifacts[strconv.Itoa(i)]
		require.Equal(t, events.BlobOf([]byte(content)), stored)
		require.NoError(t, c.files.Verify(stored.Digest))
	}
}

func TestACancelStopsTheCollectionOfArtifacts(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	c, err := keepFiles(ctx, t, t.TempDir(), "one")
	require.ErrorIs(t, err, context.Canceled)
	require.Empty(t, c.manifest.Artifacts)
}
