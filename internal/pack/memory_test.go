package pack

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestACommitIsPackedAgainOnlyIfThePackWouldDifferOrHasGone(t *testing.T) {
	dir, held := gittest.Repo(t, files{"a": "1"}), map[string]bool{}
	sh(t, dir, "git commit -q --allow-empty -m second")
	memory := Memory{Dir: t.TempDir() + "/new", Held: func(_ context.Context, digest string) bool { return held[digest] }}
	uploads := func(src contract.Source) (uploaded bool) {
		got, warnings, err := memory.Source(t.Context(), src, "/", func(_ context.Context, r io.Reader) (events.Blob, error) {
			data, err := io.ReadAll(r)
			uploaded, held[events.BlobOf(data).Digest] = true, true
			return events.BlobOf(data), err
		})
		require.NoError(t, err)
		want := packed(t, src)
		assert.Equal(t, want.Source, got)
		assert.Equal(t, want.warnings != "", len(warnings) > 0)
		return uploaded
	}
	tip, whole := contract.Source{Git: dir}, contract.Source{Git: dir, Depth: new(0)}
	assert.True(t, uploads(tip))
	sh(t, dir, "echo uncommitted >a")
	assert.False(t, uploads(tip))
	assert.True(t, uploads(whole))
	sh(t, dir, "git rev-parse HEAD >.git/shallow")
	assert.True(t, uploads(whole), "with less history")
	clear(held)
	assert.True(t, uploads(whole), "to a server that has lost it")
	sh(t, memory.Dir, "touch -t 200001010000 *")
	assert.True(t, uploads(whole), "long after")
	assert.Equal(t, "1", sh(t, memory.Dir, "set -- *; echo $#"))
}
