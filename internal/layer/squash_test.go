package layer_test

import (
	"bytes"
	"io"
	"io/fs"
	"maps"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/triplane-run/triplane/internal/layer"
)

func inMemory(data []byte) layer.Layer {
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
}

// anyLayer names each folder before what it holds, as a guest's changes do.
func anyLayer(t *rapid.T) layer.Layer {
	var data bytes.Buffer
	w := layer.NewWriter(&data)
	for range rapid.IntRange(0, 4).Draw(t, "entries") {
		e := layer.Entry{Kind: layer.Dir}
		names := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b"}), 1, 3).Draw(t, "path")
		for i, name := range names {
			e.Path, e.Mode = path.Join("/", e.Path, name), fs.FileMode(rapid.IntRange(0, 0o777).Draw(t, "mode"))
			if i == len(names)-1 {
				e.Kind = rapid.SampledFrom([]layer.Kind{layer.File, layer.Dir, layer.Deleted}).Draw(t, "kind")
			}
			content := ""
			if e.Kind == layer.File {
				content = rapid.StringN(0, 4, -1).Draw(t, "content")
			}
			e.Size = int64(len(content))
			require.NoError(t, w.Add(e, strings.NewReader(content)))
		}
	}
	require.NoError(t, w.Close())
	return inMemory(data.Bytes())
}

// applied is the format's rule, spelt out.
func applied(t *rapid.T, layers ...layer.Layer) map[string]string {
	tree := map[string]string{}
	for _, l := range layers {
		require.NoError(t, l.Walk(func(e layer.Entry, r io.Reader) error {
			if e.Kind != layer.Dir {
				maps.DeleteFunc(tree, func(p, _ string) bool { return layer.Within(p, e.Path) })
			}
			content, err := io.ReadAll(r)
			if e.Kind != layer.Deleted {
				tree[e.Path] = string(e.Kind) + e.Mode.String() + string(content)
			}
			return err
		}))
	}
	return tree
}

func TestASquashedLayerDoesWhatItsPartsDoAndHoldsNothingReplaced(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		below, parts := anyLayer(t), rapid.SliceOfN(rapid.Custom(anyLayer), 0, 4).Draw(t, "parts")
		var squashed bytes.Buffer
		require.NoError(t, layer.Squash(&squashed, parts, nil))
		one := inMemory(squashed.Bytes())
		require.Equal(t, applied(t, append([]layer.Layer{below}, parts...)...), applied(t, below, one))

		things := 0
		require.NoError(t, one.Walk(func(e layer.Entry, _ io.Reader) error {
			if e.Kind != layer.Deleted {
				things++
			}
			return nil
		}))
		require.Len(t, applied(t, parts...), things)
	})
}
