package pack

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Splitting a patch loses and changes no line, and puts only deletions of links first.
func FuzzLinksFirst(f *testing.F) {
	f.Add("diff --git a/f b/f\nnew file mode 100644\n+diff --git x\ndiff --git a/l b/l\ndeleted file mode 120000\n-f\n")
	f.Fuzz(func(t *testing.T, patch string) {
		patch = "diff --git " + patch + "\n"
		parts := linksFirst([]byte(patch))
		assert.Equal(t, slices.Sorted(strings.Lines(patch)), slices.Sorted(strings.Lines(string(parts[0])+string(parts[1]))))
		for section := range strings.SplitSeq(string(parts[0]), "\ndiff --git ") {
			_, rest, _ := strings.Cut(section, "\n")
			assert.True(t, section == "" || strings.HasPrefix(rest, "deleted file mode 120000"), section)
		}
	})
}
