//go:build linux

package store

import (
	"bufio"
	"context"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Changes writes a layer of what differs from the baseline at the given paths, none of which lies
// within another. Calling keep makes what it saw the baseline. If quick, it reads only the files whose
// stamps have moved.
func (s *Store) Changes(ctx context.Context, w io.Writer, paths []string, quick bool) (keep func(), err error) {
	parts := s.parts(paths)
	if err = scanParts(ctx, parts, true); s.base != nil && errors.Is(err, sandbox.ErrTooLarge) {
		err = scanParts(ctx, parts, false) // it may be only because so much of the base has gone
	}
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewWriterSize(w, len(s.buffer))
	out := layer.NewWriter(buffered)
	for _, p := range parts {
		c := comparison{Store: p.Store, out: out, quick: quick}
		if err := c.compare(ctx, p.path, p.baseline.find(p.path), p.tree); err != nil {
			return nil, err
		}
	}
	if err := out.Close(); err != nil {
		return nil, err
	}
	return func() {
		for _, p := range parts {
			p.baseline.graft(p.path, p.tree)
		}
	}, buffered.Flush()
}

// scanParts gives each part its tree. If it may skip what is left of a base, it counts all of the base's size.
func scanParts(ctx context.Context, parts []part, skip bool) (err error) {
	scanners := map[*Store]*scanner{}
	for i, p := range parts {
		if scanners[p.Store] == nil {
			scanners[p.Store] = p.newScanner(skip)
		}
		if err := p.reach(p.path); err != nil {
			return err
		}
		if parts[i].tree, err = scanners[p.Store].scanPath(ctx, p.path); err != nil {
			return err
		}
	}
	return nil
}

// comparison writes the changes of one store.
type comparison struct {
	*Store
	out   *layer.Writer
	quick bool
}

// compare writes what turns before into after. Either may be nil.
func (c *comparison) compare(ctx context.Context, p string, before, after *node) error {
	if err := ctx.Err(); err != nil || before == nil && after == nil || c.holder(p) != c.Store {
		return err
	}
	if after == nil {
		return c.out.Add(layer.Entry{Path: p, Kind: layer.Deleted}, nil)
	}
	if after.opaque && (before == nil || !before.opaque) {
		if err := c.out.Add(layer.Entry{Path: p, Kind: layer.Deleted}, nil); err != nil {
			return err
		}
		before = nil
	}
	if before == nil {
		before = &node{}
	}
	if before.unread && after.unread {
		return nil
	}
	if after.kind == layer.File {
		err := c.compareFile(p, before, after)
		if moved(err) {
			// It is taken for deleted, and whatever is there now is among the next changes.
			*after = *newWhiteout()
			return c.out.Add(after.entry(p), nil)
		}
		return c.explain(p, err)
	}
	if before.attributes != after.attributes {
		if err := c.out.Add(after.entry(p), nil); err != nil {
			return err
		}
	}
	if after.kind != layer.Dir {
		return nil
	}
	return c.compareChildren(ctx, p, before, after)
}

func (c *comparison) compareChildren(ctx context.Context, p string, before, after *node) error {
	if err := errors.Join(c.list(p, before), c.list(p, after)); err != nil {
		return c.explain(p, err)
	}
	children := slices.AppendSeq(slices.Collect(maps.Keys(before.children)), maps.Keys(after.children))
	slices.Sort(children)
	for _, name := range slices.Compact(children) {
		if err := c.compare(ctx, p+"/"+name, before.children[name], after.children[name]); err != nil {
			return err
		}
	}
	return nil
}

func (a attributes) entry(p string) layer.Entry {
	return layer.Entry{Path: p, Kind: a.kind, Mode: a.mode, Size: a.size, Target: a.target, ModTime: time.Unix(a.modTime.Unix())}
}

// graft puts tree at p, or removes p if tree is nil. A parent that the layer only implied gets
// attributes of its own, so that it shows as changed once Changes covers it.
func (n *node) graft(p string, tree *node) {
	if tree == nil {
		if parent := n.find(path.Dir(p)); parent != nil {
			delete(parent.children, path.Base(p))
		}
		return
	}
	for _, name := range names(path.Dir(p)) {
		if child := n.children[name]; child == nil || child.kind != layer.Dir {
			n.children[name] = newFolder()
		}
		n = n.children[name]
	}
	n.children[path.Base(p)] = tree
}
