package git

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAHistoryIsBounded(t *testing.T) {
	repo, err := Init(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, repo.Import(t.Context(), func(im *Importer) error {
		for range 3 {
			im.Commit("main", "", nil)
		}
		return nil
	}))
	commits, err := repo.allCommits(t.Context(), 5)
	require.NoError(t, err)
	require.Len(t, commits, 3)
	for _, most := range []int{2, 4} {
		_, err = repo.allCommits(t.Context(), most)
		require.ErrorIs(t, err, ErrUnsupported)
	}
}

// What a commit names ends up in a guest's .git: its branch as a path.
func FuzzCommit(f *testing.F) {
	f.Add("tree " + EmptyTree + "\nparent " + EmptyTree + "\n\n" + checkoutMessage + "fix/a\n")
	f.Fuzz(func(t *testing.T, object string) {
		c := parseCommit(object)
		for _, parent := range c.parents {
			require.True(t, IsID(parent))
		}
		if c.branch != "" {
			require.True(t, c.isCheckout && filepath.IsLocal(c.branch) && filepath.Clean(c.branch) == c.branch, "%q", c.branch)
			require.NotContains(t, c.branch, "\n")
		}
	})
}

func FuzzPath(f *testing.F) {
	for _, seed := range []string{"a/b", "a\n\"\\b", ".git/x", "gi7~1234", "~1234567", ".g\u200cit"} {
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, path string, symlink bool) {
		if !ValidPath(path, symlink) {
			return
		}
		require.True(t, filepath.IsLocal(path) && filepath.Clean(path) == path)
		require.NotContains(t, strings.Split(path, "/"), ".git")
		// Git's quoting is a part of Go's, but for bytes that are not UTF-8.
		path = strings.ToValidUTF8(path, "")
		unquoted, err := strconv.Unquote(quote(path))
		require.NoError(t, err)
		require.Equal(t, path, unquoted)
	})
}
