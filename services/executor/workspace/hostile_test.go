package workspace

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

func TestLongPathsAreBoundedAsManyAre(t *testing.T) {
	links := newTree()
	for range int(maxNames) / (len(absolute("link")) + len(deepFolder)) {
		links.put(&node{Entry: layer.Entry{Path: absolute("link"), Kind: layer.Symlink, Target: deepFolder}})
	}
	require.NoError(t, links.made.check())
	links.put(&node{Entry: layer.Entry{Path: absolute(deepFolder + strings.Repeat("f", 10)), Kind: layer.File}})
	require.ErrorIs(t, links.made.check(), errTooManyEntries)
}

// An upload fails its job, and is never a fault of the platform, or else gives a base that stays in the workspace.
func FuzzArchive(f *testing.F) {
	var seed bytes.Buffer
	out := tar.NewWriter(&seed)
	for _, h := range []tar.Header{{Name: "a/.gitignore"}, {Name: "b/", Typeflag: tar.TypeDir}, {Name: "c", Typeflag: tar.TypeSymlink, Linkname: "/"}} {
		require.NoError(f, out.WriteHeader(&h))
	}
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, archive []byte) {
		fixture := setup(t)
		base, err := fixture.cache.Base(t.Context(), "tenant", fixture.origin(contract.Source{Archive: fixture.store(archive)}))
		if _, own := errors.AsType[*Failure](err); own {
			return
		}
		require.NoError(t, err)
		defer base.Release()
		require.NoError(t, base.Layer.Walk(func(e layer.Entry, _ io.Reader) error {
			require.True(t, layer.Within(e.Path, sandbox.Workspace), e.Path)
			return nil
		}))
	})
}

// A guest chooses the paths in git's list of changes, so none may pass for another record.
func FuzzChanges(f *testing.F) {
	f.Add("a", ":b\t1\n")
	f.Fuzz(func(t *testing.T, from, to string) {
		if strings.Contains(from+to, "\x00") || from == "" || to == "" {
			return
		}
		records := []string{":100644 100644 a b R90", from, to, ":000000 120000 a b A", from, "1\t2\t", from, to, "-\t-\t" + from, "", "patch"}
		out := bufio.NewReader(strings.NewReader(strings.Join(records, "\x00")))
		changes, err := readChanges(out)
		require.NoError(t, err)
		require.Equal(t, []events.Change{
			{Kind: "renamed", From: from, Path: to, Added: 1, Removed: 2}, {Kind: "added", Path: from, Symlink: true, Binary: true},
		}, changes)
		rest, _ := io.ReadAll(out)
		require.Equal(t, "patch", string(rest))
	})
}
