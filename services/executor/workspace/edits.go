package workspace

import (
	"cmp"
	"io"
	"io/fs"
	"path"
	"time"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// edit is a file or a link that the steps wrote or removed.
type edit struct {
	path string
	// What was there in the base, after setup, and after the steps.
	base, was, now *node
	// shared says that, of setup, only the layers that a step may change had a say in was.
	shared bool
}

func editsBetween(base, shared, prepared, final *tree) (edits []edit) {
	compare(prepared.root, final.root, func(was, now *node) {
		if either := cmp.Or(was.file(), now.file()); either != nil {
			edits = append(edits, edit{
				path: either.Path, base: base.find(either.Path).file(), was: was.file(), now: now.file(),
				shared: shared.find(either.Path).file() == was.file(),
			})
		}
	})
	return edits
}

// conflict returns a path at which the edits depend on what setup did, or "" if they fit the base.
func conflict(base *tree, edits []edit) string {
	edited := map[string]bool{}
	for _, e := range edits {
		if !e.shared && e.base.blob() != e.was.blob() {
			return e.path
		}
		edited[e.path] = true
	}
	// A new file may also stand where only setup made room: above a file of the base, or beneath one.
	for _, e := range edits {
		if e.base != nil {
			continue
		}
		obstacles := base.find(e.path).files()
		for dir := path.Dir(e.path); dir != sandbox.Workspace; dir = path.Dir(dir) {
			obstacles = append(obstacles, base.find(dir).file())
		}
		for _, n := range obstacles {
			if n != nil && !n.ignored && !edited[n.Path] {
				return n.Path
			}
		}
	}
	return ""
}

// patched returns t as `git apply` would leave it, which removes each folder that it empties.
func patched(t *tree, edits []edit) *tree {
	t = t.fork()
	remove := func(path string) { t.put(&node{Entry: layer.Entry{Path: path, Kind: layer.Deleted}}) }
	for _, e := range edits {
		if e.now == nil {
			remove(e.path)
		}
	}
	for _, e := range edits {
		// What can still be in the way is an ignored file, where the steps made a folder.
		for dir := e.path; e.now != nil && !t.put(e.now); dir = path.Dir(dir) {
			remove(path.Dir(dir))
		}
	}
	for _, e := range edits {
		for dir := path.Dir(e.path); dir != sandbox.Workspace; dir = path.Dir(dir) {
			if n := t.find(dir); !n.isFolder() || len(n.children) > 0 {
				break
			}
			remove(dir)
		}
	}
	return t
}

// writeApplied writes the layer that makes the edits on top of prepared. A patch holds neither times
// nor most of a mode, so the steps get no say in them: an old time could hide a change from make.
func writeApplied(w io.Writer, steps []layer.Layer, prepared *tree, edits []edit) error {
	var shape []layer.Entry
	var files []*node
	result, now := patched(prepared, edits), time.Now()
	compare(prepared.root, result.root, func(was, is *node) {
		switch {
		case is.file() != nil:
			files = append(files, is)
		case is.isFolder() && !was.isFolder():
			shape = append(shape, layer.Entry{Path: is.Path, Kind: layer.Dir, Mode: 0o755, ModTime: now})
		case is == nil && result.find(path.Dir(was.Path)).isFolder():
			shape = append(shape, layer.Entry{Path: was.Path, Kind: layer.Deleted})
		}
	})
	out := layer.NewWriter(w)
	for _, e := range shape {
		if err := out.Add(e, nil); err != nil {
			return err
		}
	}
	err := read(steps, files, func(n *node, content io.Reader) error {
		e := n.Entry
		e.Mode, e.ModTime = permissions(n.blob().Mode), now
		return out.Add(e, content)
	})
	if err != nil {
		return err
	}
	return out.Close()
}

// permissions returns those that a checkout gives.
func permissions(mode git.Mode) fs.FileMode {
	switch mode {
	case git.Regular:
		return 0o644
	case git.Symlink:
		return 0o777
	}
	return 0o755
}
