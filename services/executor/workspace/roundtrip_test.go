package workspace

import (
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/pack"
	"github.com/triplane-run/triplane/pkg/contract"
)

// Few names and contents, so that paths collide and renames are found.
var (
	anyName    = rapid.SampledFrom([]string{"a", "a", "b", "b", "a b", "-c ", "\"d\\\t\n\xff"})
	anyContent = rapid.SampledFrom([]string{
		"", "one\n", "no newline", "cr\r\nlf\r\n", "\x00\x01", "\x00\x02", prose, prose + "more\n", exe + prose, exe,
		link + ".", link + "missing", gone, gone,
	})
)

// mutate draws a change to a state, and returns both the change and the state that follows.
func mutate(t *rapid.T, state files) (change, next files) {
	name := path.Join(rapid.SliceOfN(anyName, 1, 3).Draw(t, "path")...)
	if len(state) > 0 && rapid.Bool().Draw(t, "existing") {
		name = rapid.SampledFrom(slices.Sorted(maps.Keys(state))).Draw(t, "file")
	}
	change, next = files{name: anyContent.Draw(t, "content")}, maps.Clone(state)
	for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
		change[parent] = dir
		delete(next, parent)
	}
	maps.DeleteFunc(next, func(other, _ string) bool { return layer.Within(other, name) })
	if change[name] != gone {
		next[name] = change[name]
	}
	return change, next
}

func TestRandomEditsRoundTrip(t *testing.T) {
	t.Parallel()
	f := setup(t)
	rapid.Check(t, func(rt *rapid.T) {
		start := files{}
		for range rapid.IntRange(0, 8).Draw(rt, "files") {
			_, start = mutate(rt, start)
		}
		want, changes := start, make([]files, rapid.IntRange(1, 8).Draw(rt, "edits"))
		for i := range changes {
			changes[i], want = mutate(rt, want)
		}
		home := gittest.Folder(t, start)
		b := f.base(f.origin(contract.Source{Dir: home}))
		defer b.Release()

		o, err := tryDiff(t, b, nil, layers(t, changes...), ample)

		require.NoError(rt, err)
		require.Equal(rt, want, gittest.Read(t, unpack(t, b.Layer, o.applied)))
		require.NoError(rt, pack.Apply(t.Context(), home, strings.NewReader(o.patch)), o.patch)
		require.Equal(rt, want, gittest.Read(t, home), o.patch)
	})
}
