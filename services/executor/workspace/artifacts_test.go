package workspace

import (
	"io"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/layer"
)

func collect(t *testing.T, all []layer.Layer, limit int64, globs ...string) (kept files, unmatched []string, err error) {
	kept = files{}
	unmatched, err = Artifacts(all, globs, limit, func(e layer.Entry, content io.Reader) error {
		require.NotContains(t, kept, e.Path)
		data, err := io.ReadAll(content)
		kept[e.Path] = string(data)
		return err
	})
	return kept, unmatched, err
}

func TestArtifactsAreRegularFilesInTheFinalState(t *testing.T) {
	all := layers(t,
		files{"out/a": "old", "out/b": "x", "out/sub/c": "x", "out/kept": "", "other": "x", ".git/a": "x", "/tmp/a": "x"},
		files{"out": dir, "out/a": "new", "out/b": gone, "out/sub": link + "/etc", "out/sub/a": "x", "link": link + "other"},
	)
	kept, unmatched, err := collect(t, append([]layer.Layer{nil}, all...), 3, "out", "**/a", "link", "missing/*")
	require.NoError(t, err)
	assert.Equal(t, files{"/workspace/out/a": "new", "/workspace/out/kept": ""}, kept)
	assert.Equal(t, []string{"link", "missing/*"}, unmatched)
}

func TestNoArtifactIsKeptOverALimit(t *testing.T) {
	many := files{}
	for i := range maxArtifacts + 1 {
		many[strconv.Itoa(i)] = ""
	}
	for want, content := range map[string]files{"3 bytes": {"a": "12", "b": "34"}, "10000 files": many} {
		kept, _, err := collect(t, layers(t, content), 3, "**")
		assert.Contains(t, failure(t, err, ArtifactsTooLarge), want)
		assert.Empty(t, kept)
	}
}
