package workspace

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/pack"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

type files = gittest.Files

var sh = gittest.Sh

const (
	link  = gittest.Link
	exe   = gittest.Exec
	gone  = "<deleted>"
	dir   = "<folder>"
	ample = 64 << 20
)

// fixture is a cache and a blob store.
type fixture struct {
	*testing.T
	cache *Cache
	dir   string
	blobs map[string][]byte
	opens atomic.Int32
}

func setup(t *testing.T) *fixture {
	f := &fixture{T: t, dir: t.TempDir(), blobs: map[string][]byte{}}
	f.restart()
	return f
}

func (f *fixture) restart() {
	var err error
	f.cache, err = NewCache(f.dir)
	require.NoError(f, err)
}

func (f *fixture) store(data []byte) string {
	digest := events.BlobOf(data).Digest
	f.blobs[digest] = data
	return digest
}

// origin packs a source as a client would.
func (f *fixture) origin(src contract.Source) Origin {
	src, _, err := pack.Source(f.Context(), src, "", func(_ context.Context, r io.Reader) (events.Blob, error) {
		data, err := io.ReadAll(r)
		return events.Blob{Digest: f.store(data)}, err
	})
	require.NoError(f, err)
	return Origin{Source: src, MaxSize: ample, Open: func(digest string) (io.ReadCloser, error) {
		f.opens.Add(1)
		data, ok := f.blobs[digest]
		if !ok {
			return nil, fs.ErrNotExist
		}
		return io.NopCloser(bytes.NewReader(data)), nil
	}}
}

func (f *fixture) base(o Origin) *Base {
	f.Helper()
	b, err := f.cache.Base(f.Context(), "tenant", o)
	require.NoError(f, err)
	f.Cleanup(b.Release)
	return b
}

func (f *fixture) baseOf(content files) *Base {
	return f.base(f.origin(contract.Source{Git: gittest.Repo(f, content)}))
}

// refused requires that a source fails for a reason and leaves nothing behind. It returns the message.
func (f *fixture) refused(o Origin, reason string) string {
	f.Helper()
	_, err := f.cache.Base(f.Context(), "tenant", o)
	require.Empty(f, sh(f, f.cache.temp, "ls"))
	return failure(f, err, reason)
}

func failure(t testing.TB, err error, reason string) string {
	t.Helper()
	var failed *Failure
	require.ErrorAs(t, err, &failed)
	require.Equal(t, reason, failed.Reason, failed.Message)
	return failed.Message
}

func stored(data []byte) layer.Layer {
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
}

// layers returns a layer for each set of changes. Paths are relative to /workspace unless absolute.
func layers(t testing.TB, changes ...files) (all []layer.Layer) {
	for _, change := range changes {
		var data bytes.Buffer
		out := layer.NewWriter(&data)
		for _, name := range slices.Sorted(maps.Keys(change)) {
			content, executable := strings.CutPrefix(change[name], exe)
			e := layer.Entry{Path: name, Kind: layer.File, Mode: 0o600}
			if !filepath.IsAbs(name) {
				e.Path = absolute(name)
			}
			switch target, isLink := strings.CutPrefix(content, link); {
			case content == gone:
				e.Kind = layer.Deleted
			case content == dir:
				e.Kind = layer.Dir
			case isLink:
				e.Kind, e.Target = layer.Symlink, target
			default:
				e.Size = int64(len(content))
			}
			if executable {
				e.Mode = 0o700
			}
			require.NoError(t, out.Add(e, strings.NewReader(content)))
		}
		require.NoError(t, out.Close())
		all = append(all, stored(data.Bytes()))
	}
	return all
}

// unpack applies well-meant layers to a real folder, as a sandbox would, and returns its workspace.
func unpack(t testing.TB, all ...layer.Layer) string {
	root := t.TempDir()
	require.NoError(t, os.Mkdir(root+"/workspace", 0o755))
	apply := func(e layer.Entry, content io.Reader) error {
		name := root + e.Path
		if info, err := os.Lstat(name); err == nil && info.IsDir() && e.Kind == layer.Dir {
			return nil
		}
		require.NoError(t, os.RemoveAll(name))
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		switch e.Kind {
		case layer.Dir:
			return os.Mkdir(name, 0o755)
		case layer.Symlink:
			return os.Symlink(e.Target, name)
		case layer.File:
			data, err := io.ReadAll(content)
			require.NoError(t, err)
			return os.WriteFile(name, data, e.Mode)
		}
		return nil
	}
	for _, l := range all {
		if l != nil {
			require.NoError(t, l.Walk(apply))
		}
	}
	return root + "/workspace"
}

// outcome is all that a Diff gives.
type outcome struct {
	changes []events.Change
	patch   string
	applied layer.Layer
}

func tryDiff(t testing.TB, b *Base, setup, steps []layer.Layer, limit int64) (outcome, error) {
	var patch, applied bytes.Buffer
	diff, err := b.Diff(t.Context(), DiffInput{Setup: setup, Steps: steps, Patch: &patch, Applied: &applied, Limit: limit})
	return outcome{diff.Changes, patch.String(), stored(applied.Bytes())}, err
}

func diffOf(t testing.TB, b *Base, setup, steps []layer.Layer) outcome {
	t.Helper()
	o, err := tryDiff(t, b, setup, steps, ample)
	require.NoError(t, err)
	return o
}

func (o outcome) paths() (paths []string) {
	for _, change := range o.changes {
		paths = append(paths, change.Path)
	}
	return paths
}
