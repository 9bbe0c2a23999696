//go:build linux

package sandboxtest

import (
	"bytes"
	"errors"
	"io"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// listTree prints all that a layer keeps of the workspace. It opens shut folders after listing them.
const listTree = `stat -c '%n %F %a %.9Y' . * */*; chmod -R u+rX .
for p in . * */* */*/*; do
	if [ -L "$p" ]; then readlink "$p"; elif [ -f "$p" ]; then cksum "$p"; elif [ -d "$p" ]; then stat -c '%n %.9Y' "$p"; fi
done`

var changeCases = []testCase{
	{"with layers", func(f *fixture) { f.shareLayered(f.probeSpec(), findingCases) }},
	{"with no layers", func(f *fixture) { f.box().share(owedCases) }},
	{"the base and the changes give the same tree", func(f *fixture) {
		layers := []layer.Layer{layerOf(file("/workspace/a/b/c", "1"), file("/workspace/d/e", "2"), file("/workspace/f", "3"),
			link("/workspace/l", "a"), folder("/workspace/still"), file("/workspace/still/g", "4"))}
		b := f.box(layers...)
		for _, script := range []string{
			"mv a x; mv d a; mv x d; rm f l; mkdir f l hollow; echo 5 >l/b; echo 6 >>still/g",
			"rm -r a; ln -s d a; rmdir f; head -c 300K /dev/urandom >f; chmod 555 d/b; chmod 0 f l/b; touch -d @5 hollow",
			"mkdir -p shut/in; echo 7 >shut/in/h; ln still/g hard; chmod 0 shut/in shut",
		} {
			b.sh(script)
			layers = append(layers, b.changes())
		}
		want := b.sh(listTree)
		require.Contains(f, want, "shut/in/h")
		assert.Equal(f, want, f.box(layers...).sh(listTree))
	}},
}

// findingCases leave no change owed.
var findingCases = []layeredCase{
	{"no change is no bytes", []layer.Layer{
		layerOf(file("/workspace/a/b", "1"), link("/workspace/l", "a").mode(0), folder("/workspace/c").mode(0o500), file("/tmp/t", "")),
	}, func(b testBox) {
		b.sh("cat a/b; ls -lR . /tmp")
		var buffer bytes.Buffer
		require.NoError(b, b.Changes(b.ctx, &buffer))
		assert.Zero(b, buffer.Len())
	}},
	{"each kind of change is found, once", []layer.Layer{
		layerOf(file("/workspace/same", "s"), file("/workspace/edit", "1"), file("/workspace/gone", ""), file("/workspace/mode", "m"),
			file("/workspace/old/a", "a"), file("/workspace/to-link", ""), link("/workspace/moved-link", "nowhere"), file("/workspace/to-pipe", "")),
	}, func(b testBox) {
		b.sh(`printf 22 >edit; rm gone to-pipe; chmod +x mode; mv old new; ln -sf same to-link; ln -sf b moved-link
			: >empty; ln same hard; mkfifo pipe to-pipe; printf b >"$(printf 'odd\377\nname')"`)
		assert.Equal(b, map[string]string{
			"/workspace/edit": "22", "/workspace/gone": gone, "/workspace/mode": "m", "/workspace/old": gone, "/workspace/new/a": "a",
			"/workspace/to-link": "-> same", "/workspace/moved-link": "-> b", "/workspace/empty": "", "/workspace/hard": "s",
			"/workspace/to-pipe": gone, "/workspace/odd\xff\nname": "b",
		}, b.changed())
		assert.Empty(b, b.changed())
	}},
	{"a rewrite that keeps size and time is found", []layer.Layer{layerOf(file("/workspace/rewritten", "0"), file("/workspace/clock", ""))}, func(b testBox) {
		for _, content := range []string{"1", "2", "0"} {
			b.sh("printf " + content + " >rewritten; touch -r clock rewritten")
			assert.Equal(b, map[string]string{"/workspace/rewritten": content}, b.changed())
		}
	}},
	{"a write through a shared mapping is found", []layer.Layer{layerOf(file("/workspace/mapped", "1"))}, func(b testBox) {
		b.sh(probePath + " map mapped")
		assert.Equal(b, map[string]string{"/workspace/mapped": "2"}, b.changed())
	}},
}

// owedCases each write under names of their own, and all but the last leave no change owed.
var owedCases = []sharedCase{
	{"changes outside the given folders are still owed", func(b testBox) {
		b.sh("mkdir -p a/b; printf 1 | tee a/b/c a/d ab /tmp/e; ln -s /tmp l")
		assert.Empty(b, b.changed("/workspace/absent", "/usr", "/workspace/l/e"))
		assert.Equal(b, map[string]string{"/workspace/a/b/c": "1"}, b.changed("/workspace/a/b"))
		assert.Equal(b, map[string]string{"/workspace/a/d": "1"}, b.changed("/workspace/a", "/workspace/a/b"))
		b.sh("rm -r a")
		assert.Equal(b, map[string]string{"/workspace/a": gone, "/workspace/ab": "1", "/workspace/l": "-> /tmp"}, b.changed(sandbox.Workspace))
		assert.Equal(b, map[string]string{"/tmp/e": "1"}, b.changed())
	}},
	{"a folder that was only implied can be deleted", func(b testBox) {
		b.sh("mkdir -p implied/b; printf 1 >implied/b/c")
		assert.Len(b, b.changed("/workspace/implied/b"), 1)
		b.sh("rm -r implied")
		assert.Equal(b, map[string]string{"/workspace/implied": gone}, b.changed())
	}},
	{"changes that were not stored are still owed", func(b testBox) {
		broken := errors.New("broken")
		b.sh("printf 1 >owed")
		require.ErrorIs(b, b.Changes(b.ctx, writerFunc(func([]byte) error { return broken })), broken)
		assert.Equal(b, map[string]string{"/workspace/owed": "1"}, b.changed())
	}},
	{"apparent size counts", func(b testBox) {
		b.sh("printf 1 >small")
		for _, script := range []string{"truncate -s 1T big", "truncate -s 200M big; ln big big2; ln big big3"} {
			b.sh(script)
			require.ErrorIs(b, b.Changes(b.ctx, io.Discard), sandbox.ErrTooLarge)
			b.sh("rm big*")
		}
		assert.Equal(b, map[string]string{"/workspace/small": "1"}, b.changed())
	}},
	{"a very deep tree is refused", func(b testBox) {
		b.sh(deepTree)
		assert.ErrorIs(b, b.Changes(b.ctx, io.Discard), sandbox.ErrTooLarge)
	}},
}
