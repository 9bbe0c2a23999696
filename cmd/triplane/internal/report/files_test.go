package report

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/receipt"
)

func TestAHugePatchIsNotHeld(t *testing.T) {
	s, _ := sealed(map[string]string{receipt.PatchFile: ""})
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, receipt.PatchFile), nil, 0o600))
	require.NoError(t, os.Truncate(filepath.Join(dir, receipt.PatchFile), maxRead+1))
	_, err := readPatch(s, os.DirFS(dir))
	require.ErrorContains(t, err, "at most 512.0MiB")
}

// No byte after the first header falls between two sections, and a line for which there is no room is counted.
func FuzzPatch(f *testing.F) {
	f.Add([]byte("diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-a\n+b\n\\ x\ndiff --git a/b b/b\nGIT binary patch\nz"), uint8(60))
	f.Fuzz(func(t *testing.T, patch []byte, room uint8) {
		sections := split(patch)
		before, found := bytes.CutSuffix(patch, bytes.Join(sections, nil))
		require.True(t, found)
		require.NotContains(t, "\n"+string(before), "\ndiff --git ")
		for _, section := range sections {
			var whole, cut patchFile
			whole.take(section, maxRead)
			require.LessOrEqual(t, cut.take(section, int(room)), int(room))
			require.Len(t, whole.Lines, len(cut.Lines)+cut.Omitted)
		}
	})
}
