package workspace

import (
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/contract"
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

// deepFolder leaves room for little more than a number in a path.
var deepFolder = strings.Repeat(strings.Repeat("d", 248)+"/", 16)

func TestNoArtifactIsKeptOverALimit(t *testing.T) {
	kept, _, err := collect(t, layers(t, files{"a": "12", "b": "34"}), 3, "**")
	assert.Contains(t, failure(t, err, ArtifactsTooLarge), "3B")
	assert.Empty(t, kept)
}

func TestTheNumberOfArtifactsAndTheirPathsAreBounded(t *testing.T) {
	for name, most := range map[string]int{"a": maxArtifacts, deepFolder + "a": int(maxArtifactNames) / len(deepFolder+"a")} {
		all := slices.Repeat([]*node{{Entry: layer.Entry{Path: absolute(name), Kind: layer.File}}}, most+1)
		chosen, _, err := chooseArtifacts(all[1:], []string{"**"}, 0)
		require.NoError(t, err)
		assert.Len(t, chosen, most)
		_, _, err = chooseArtifacts(all, []string{"**"}, 0)
		assert.Contains(t, failure(t, err, ArtifactsTooLarge), "100000 files, or their paths come to more than 32MiB")
	}
}

func TestMatchingGivesWhatASearchOfTheWholeBaseWould(t *testing.T) {
	f := setup(t)
	content := files{
		"a.go": "1", "b.txt": strings.Repeat("2", 512), ".gitignore": "*.o\n", "empty": "", "link": link + "a.go", "run": exe + "3",
		"src/a.go": "4", "src/in/a.go": strings.Repeat("5", 513), "src/in/b.txt": "6", "lib/a.go": "7", "{lib}/x": "8", "é/" + strings.Repeat("long", 50): "9",
	}
	for _, b := range []*Base{f.baseOf(content), f.base(f.origin(contract.Source{Dir: gittest.Folder(t, content)}))} {
		for _, globs := range [][]string{
			{"."}, {"**"}, {"*.go"}, {"**/a.go", "src"}, {"src/*"}, {"*/in/"}, {"./src/../lib/a.go"}, {"{src/in,lib}/*.go"},
			{`\{lib\}/x`}, {"[ls]*/a.go"}, {"?/*"}, {"a.go/x", "/a.go", "", "absent"}, {".git/**", ".git*"},
		} {
			want := maps.Clone(content)
			maps.DeleteFunc(want, func(name, _ string) bool {
				return !slices.ContainsFunc(globs, func(glob string) bool { return contract.MatchGlob(glob, name) })
			})
			matching, err := b.Matching(globs)
			require.NoError(t, err)
			assert.Equal(t, want, gittest.Read(t, unpack(t, matching)), globs)
		}
	}
}
