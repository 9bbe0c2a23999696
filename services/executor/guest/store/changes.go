//go:build linux

package store

import (
	"bufio"
	"context"
	"hash/maphash"
	"io"
	"maps"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/layer"
)

// Changes writes a layer of what differs from the baseline at the given paths, none of which lies
// within another. Calling keep makes what it saw the baseline.
func (s *Store) Changes(ctx context.Context, w io.Writer, paths []string) (keep func(), err error) {
	scanner := scanner{Store: s, room: s.limit}
	trees := make([]*node, len(paths))
	for i, p := range paths {
		if trees[i], err = scanner.scanPath(ctx, p); err != nil {
			return nil, err
		}
	}
	buffered := bufio.NewWriterSize(w, len(s.buffer))
	out := layer.NewWriter(buffered)
	for i, p := range paths {
		if err := s.compare(ctx, out, p, s.baseline.find(p), trees[i]); err != nil {
			return nil, err
		}
	}
	if err := out.Close(); err != nil {
		return nil, err
	}
	return func() {
		for i, p := range paths {
			s.baseline.graft(p, trees[i])
		}
	}, buffered.Flush()
}

// compare writes what turns before into after. Either may be nil.
func (s *Store) compare(ctx context.Context, out *layer.Writer, p string, before, after *node) error {
	if err := ctx.Err(); err != nil || before == nil && after == nil {
		return err
	}
	if after == nil {
		return out.Add(layer.Entry{Path: p, Kind: layer.Deleted}, nil)
	}
	if after.opaque && (before == nil || !before.opaque) {
		if err := out.Add(layer.Entry{Path: p, Kind: layer.Deleted}, nil); err != nil {
			return err
		}
		before = nil
	}
	if before == nil {
		before = &node{}
	}
	if after.kind == layer.File {
		return s.explain(p, s.compareFile(out, p, before, after))
	}
	if before.attributes != after.attributes {
		if err := out.Add(after.entry(p), nil); err != nil {
			return err
		}
	}
	if after.kind != layer.Dir {
		return nil
	}
	children := slices.AppendSeq(slices.Collect(maps.Keys(before.children)), maps.Keys(after.children))
	slices.Sort(children)
	for _, name := range slices.Compact(children) {
		if err := s.compare(ctx, out, p+"/"+name, before.children[name], after.children[name]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) compareFile(out *layer.Writer, p string, before, after *node) error {
	file, err := s.open(p, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	var hash maphash.Hash
	hash.SetSeed(s.seed)
	if _, err := io.CopyBuffer(&hash, io.LimitReader(file, after.size), s.buffer); err != nil {
		return err
	}
	if after.sum = hash.Sum64(); before.attributes == after.attributes && before.sum == after.sum {
		return nil
	}
	return out.Add(after.entry(p), io.NewSectionReader(file, 0, after.size))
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
