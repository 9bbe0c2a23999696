package pack

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/git/gittest"
)

// patchOf returns the patch that a script makes to some files, and the files that result.
func patchOf(t *testing.T, start files, script string) (string, files) {
	dir := gittest.Repo(t, start)
	return sh(t, dir, script+"; git add -A; git diff --cached --binary -M") + "\n", gittest.Read(t, dir)
}

func TestApplyWorksInAnyFolderWhateverTheUsersSettings(t *testing.T) {
	t.Setenv("HOME", gittest.Folder(t, files{".gitconfig": "[apply]\nwhitespace = fix\n[core]\nautocrlf = true\n"}))
	start := files{"a": "1\n", "old": "moved\n"}
	patch, want := patchOf(t, start, `printf 'space \r\n\n' >>a; mv old new`)
	outer := gittest.Repo(t, files{".gitattributes": "* text eol=crlf", "sub/a": "1\n", "sub/old": "moved\n"})
	for _, dir := range []string{gittest.Folder(t, start), gittest.Repo(t, start), outer + "/sub"} {
		require.NoError(t, Apply(t.Context(), dir, strings.NewReader(patch)))
		assert.Equal(t, want, gittest.Read(t, dir))
		require.NoError(t, Apply(t.Context(), dir, strings.NewReader("")))
	}
}

func TestApplyIsAllOrNothing(t *testing.T) {
	start := files{"a": gittest.Exec + "1\n", "b/old": "moved\n", "link": gittest.Link + "a", "z/file": "1\n"}
	patch, _ := patchOf(t, start, "echo 2 >a; mkdir c; mv b/old c/new; rm -r link z; mkdir link; echo 3 >link/a; echo 4 >z")
	for name, script := range map[string]string{"a hunk does not fit": "echo other >z/file", "git fails half way": "touch z/stray"} {
		dir := gittest.Folder(t, start)
		sh(t, dir, script)
		before := gittest.Read(t, dir)
		require.ErrorContains(t, Apply(t.Context(), dir, strings.NewReader(patch)), "nothing was changed", name)
		assert.Equal(t, before, gittest.Read(t, dir), name)
		assert.NoDirExists(t, dir+"/c", name)
	}
}

func TestApplyTurnsALinkThatLeadsToALinkIntoAFolder(t *testing.T) {
	for _, target := range []string{".", "b"} {
		start := files{"b": gittest.Link + target}
		patch, want := patchOf(t, start, "rm b; mkdir -p b/b; echo 1 >b/b/a")
		dir := gittest.Folder(t, start)
		require.NoError(t, Apply(t.Context(), dir, strings.NewReader(patch)), target)
		assert.Equal(t, want, gittest.Read(t, dir), target)
	}
}

func TestApplyStaysInItsFolder(t *testing.T) {
	outer := gittest.Folder(t, files{"dir/link": gittest.Link + ".."})
	before := gittest.Read(t, outer)
	for _, name := range []string{"../out", "link/out", ".git/config"} {
		patch := strings.ReplaceAll("diff --git a/N b/N\nnew file mode 100644\n--- /dev/null\n+++ b/N\n@@ -0,0 +1 @@\n+x\n", "N", name)
		require.ErrorContains(t, Apply(t.Context(), outer+"/dir", strings.NewReader(patch)), "does not apply")
		assert.Equal(t, before, gittest.Read(t, outer))
	}
}
