package workspace

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// tree is the state of /workspace, without its bytes or its .git. A fork shares every folder that it
// has not changed, so that forking and comparing cost only what changed.
type tree struct {
	root *node
	// made counts the nodes that were put in this tree.
	made tally
}

// node is a file, a folder or a link. A nil node is nothing.
type node struct {
	layer.Entry
	// id is the git id of a file or a link, once it is known.
	id string
	// ignored marks a file that a dir source included although git ignores it.
	ignored bool
	// from is where a file that is not the base's has its bytes.
	from position
	// stored is where a file that is the base's has them.
	stored span

	children map[string]*node
	// owner is the only tree that may change children.
	owner *tree
}

func newTree() *tree {
	return &tree{root: folder(sandbox.Workspace)}
}

func folder(path string) *node {
	return &node{Entry: layer.Entry{Path: path, Kind: layer.Dir, Mode: 0o755}}
}

// fork returns a copy. The original must not change afterwards.
func (t *tree) fork() *tree { return &tree{root: t.root} }

func (n *node) isFolder() bool { return n != nil && n.Kind == layer.Dir }

// file returns n if it is something that git tracks: a file or a link.
func (n *node) file() *node {
	if n.isFolder() {
		return nil
	}
	return n
}

func (n *node) child(name string) *node {
	if n == nil {
		return nil
	}
	return n.children[name]
}

// blob describes a file or a link to git. It is zero for nothing.
func (n *node) blob() git.File {
	if n == nil {
		return git.File{}
	}
	file := git.File{Path: relative(n.Path), Mode: git.Regular, ID: n.id}
	if n.Kind == layer.Symlink {
		file.Mode = git.Symlink
	} else if n.Mode&0o100 != 0 {
		file.Mode = git.Executable
	}
	return file
}

// find returns what is at an absolute path, following no link.
func (t *tree) find(path string) *node {
	n := t.root
	if path != sandbox.Workspace {
		for name := range strings.SplitSeq(relative(path), "/") {
			n = n.child(name)
		}
	}
	return n
}

// put applies one entry of a layer. It does nothing, and returns false, if the entry lies beneath a
// file or a link.
func (t *tree) put(n *node) bool {
	if n.Path == sandbox.Workspace {
		t.root = replace(t.root, n)
		return true
	}
	if t.root = t.own(t.root, sandbox.Workspace); !t.root.isFolder() {
		return false
	}
	parent, end := t.root, len(sandbox.Workspace)
	dir, last := path.Split(relative(n.Path))
	for name := range strings.FieldsFuncSeq(dir, func(r rune) bool { return r == '/' }) {
		end += 1 + len(name)
		next := t.own(parent.child(name), n.Path[:end])
		if !next.isFolder() {
			return false
		}
		parent.children[name], parent = next, next
	}
	t.made.add(n.Path, n.Target)
	if parent.children[last] = replace(parent.child(last), n); n.Kind == layer.Deleted {
		delete(parent.children, last)
	}
	return true
}

// replace returns what a path holds once an entry is applied to it.
func replace(old, entry *node) *node {
	switch {
	case entry.Kind == layer.Deleted:
		return nil
	case entry.isFolder() && old.isFolder():
		return old
	}
	return entry
}

// own returns the folder at a path, in a form that t may change, implying it if it is missing.
// Anything but a folder comes back as it is.
func (t *tree) own(n *node, path string) *node {
	if n == nil {
		n = folder(path)
		t.made.add() // its path is a part of another's
	}
	if !n.isFolder() || n.owner == t {
		return n
	}
	owned := *n
	owned.owner, owned.children = t, make(map[string]*node, len(n.children))
	maps.Copy(owned.children, n.children)
	return &owned
}

// compare calls visit with each pair of nodes that two trees do not share, in order of name, and a
// folder before what it holds.
func compare(was, now *node, visit func(was, now *node)) {
	if was == now {
		return
	}
	visit(was, now)
	var names []string
	for _, side := range []*node{was, now} {
		if side == nil {
			continue
		}
		for name := range side.children {
			if was.child(name) != now.child(name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		compare(was.child(name), now.child(name), visit)
	}
}

// files returns the files and links at or under n.
func (n *node) files() (files []*node) {
	compare(nil, n, func(_, found *node) {
		if !found.isFolder() {
			files = append(files, found)
		}
	})
	return files
}
