package shell

import (
	"archive/tar"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/local/rootfs"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// The kernel's limits, less room for the folder that a disk lies in.
const longestPath, longestName = 4000, 255

// disk is a filesystem laid out like the guest's root. The first is the box's own, and each mount has another.
type disk struct {
	// mount is empty for the first.
	mount    string
	size     int64
	writable bool
	// cramped is set if it is smaller than was asked, for lack of memory.
	cramped bool
}

// mostFiles bounds those of one disk, whatever its size.
const mostFiles = 1 << 21

// files is how many the disk takes. Empty ones need no space, but do need kernel memory.
func (d disk) files() int { return int(min(max(d.size/4096, 1<<10), mostFiles)) }

type disks []disk

func disksOf(size, room int64, views []guest.View) disks {
	all := disks{{size: size, writable: true}}
	for _, view := range views {
		if view.Size > 0 {
			all = append(all, disk{mount: view.Path, size: view.Size, writable: view.Writable})
		}
	}
	for i, d := range all {
		all[i].size, all[i].cramped = min(d.size, room), d.size > room
	}
	return all
}

// holder returns the number of the disk that has a path.
func (all disks) holder(p string) int {
	return 1 + slices.IndexFunc(all[1:], func(d disk) bool { return layer.Within(p, d.mount) })
}

// place is a path on a disk, as the scripts name it.
func place(disk int, p string) string { return strconv.Itoa(disk) + p }

// layout is the tree that some layers leave on each disk. Working it out here means that the machine unpacks one
// plain archive, in which nothing replaces anything, or lies behind a link.
type layout struct {
	disks  disks
	views  []guest.View
	layers []layer.Layer
	roots  []*node
}

type node struct {
	layer.Entry
	source   source
	archived bool
	children map[string]*node
}

// source tells the entry that gives a file its content from others at that path. A layer that is made as it is read
// need not give its paths in the same order twice.
type source struct{ layer, repeat int }

func newFolder(p string) *node {
	return &node{Entry: layer.Entry{Path: p, Kind: layer.Dir, Mode: 0o755, ModTime: time.Now()}, children: map[string]*node{}}
}

func layOut(all disks, views []guest.View, layers []layer.Layer) (*layout, error) {
	l := &layout{disks: all, views: views, layers: layers}
	for range all {
		l.roots = append(l.roots, newFolder("/"))
	}
	err := l.walk(func(from source, e layer.Entry, _ io.Reader) error { return l.roots[all.holder(e.Path)].apply(e, from) })
	if err != nil {
		return nil, err
	}
	for _, view := range append([]guest.View{{Path: sandbox.Inbox}}, views...) {
		if err := l.ensure(view.Path); err != nil {
			return nil, err
		}
		if view.Writable && layer.Within(sandbox.Home, view.Path) {
			_ = l.ensure(sandbox.Home) // an earlier box may have left a link there, which is the job's own affair
		}
	}
	for i, root := range l.roots {
		l.prune(root)
		if root.size() > all[i].size {
			return nil, fmt.Errorf("%w: the files do not fit in %d bytes of disk", sandbox.ErrTooLarge, all[i].size)
		}
	}
	return l, nil
}

func (l *layout) walk(visit func(from source, e layer.Entry, content io.Reader) error) error {
	for i, next := range l.layers {
		seen := map[string]int{}
		err := next.Walk(func(e layer.Entry, content io.Reader) error {
			seen[e.Path]++
			return visit(source{i, seen[e.Path]}, e, content)
		})
		if err != nil {
			return fmt.Errorf("apply layer %d: %w", i+1, err)
		}
	}
	return nil
}

func names(p string) []string { return strings.FieldsFunc(p, func(r rune) bool { return r == '/' }) }

func checkEntry(e layer.Entry) error {
	switch {
	case len(e.Path) > longestPath, len(e.Target) > longestPath, slices.ContainsFunc(names(e.Path), func(name string) bool { return len(name) > longestName }):
		return fmt.Errorf("%w: a path is too long or too deep: %.200q", sandbox.ErrTooLarge, e.Path)
	case e.Kind == layer.Symlink && e.Target == "":
		return fmt.Errorf("%w: the link %q has no target", layer.ErrMalformed, e.Path)
	}
	return nil
}

func (n *node) apply(e layer.Entry, from source) error {
	if err := checkEntry(e); err != nil {
		return err
	}
	switch dir, name := path.Split(e.Path); e.Kind {
	case layer.Dir:
		n.folder(e.Path).Entry = e
	case layer.Deleted:
		if parent := n.find(dir); parent != nil {
			delete(parent.children, name)
		}
	default:
		n.folder(dir).children[name] = &node{Entry: e, source: from}
	}
	return nil
}

func (n *node) find(p string) *node {
	for _, name := range names(p) {
		if n = n.children[name]; n == nil {
			return nil
		}
	}
	return n
}

// folder makes p and its parents folders, replacing whatever else is there.
func (n *node) folder(p string) *node {
	for _, name := range names(p) {
		if child := n.children[name]; child == nil || child.Kind != layer.Dir {
			n.children[name] = newFolder(path.Join(n.Path, name))
		}
		n = n.children[name]
	}
	return n
}

// ensure makes a folder at p, unless a folder or a file is there. The first disk keeps the place of each mount.
func (l *layout) ensure(p string) error {
	holder := l.disks.holder(p)
	for _, root := range slices.Compact([]*node{l.roots[0], l.roots[holder]}) {
		for at := p; at != "/"; at = path.Dir(at) {
			if n := root.find(at); n != nil && n.Kind != layer.Dir && (n.Kind != layer.File || at != p || holder != 0) {
				return fmt.Errorf("cannot mount %s through the link or file %s: %w or folder", p, at, sandbox.ErrNotRegular)
			}
		}
		if root.find(p) == nil {
			root.folder(p)
		}
	}
	return nil
}

// prune drops what no view shows, which therefore never leaves the executor.
func (l *layout) prune(n *node) {
	for name, child := range n.children {
		switch {
		case slices.ContainsFunc(l.views, func(v guest.View) bool { return layer.Within(child.Path, v.Path) }):
		case slices.ContainsFunc(l.views, func(v guest.View) bool { return layer.Within(v.Path, child.Path) }):
			l.prune(child)
		default:
			delete(n.children, name)
		}
	}
}

func (n *node) size() int64 {
	size := min(n.Size, largest)
	for _, child := range n.children {
		size = min(size+child.size(), largest)
	}
	return size
}

// archive writes the files in the layers' order, and then the rest. A folder comes after all that it holds, since
// filling it moves its time.
func (l *layout) archive(w io.Writer) error {
	out := tar.NewWriter(w)
	err := l.walk(func(from source, e layer.Entry, content io.Reader) error {
		holder := l.disks.holder(e.Path)
		kept := l.roots[holder].find(e.Path)
		if kept == nil || kept.source != from || e.Kind != layer.File {
			return nil
		}
		kept.archived = true
		if err := out.WriteHeader(header(holder, e)); err != nil {
			return err
		}
		_, err := io.Copy(out, content)
		return err
	})
	for i, root := range l.roots {
		if err == nil {
			err = root.archiveRest(out, i)
		}
	}
	if err != nil {
		return err
	}
	return out.Close()
}

func (n *node) archiveRest(out *tar.Writer, disk int) error {
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		if err := n.children[name].archiveRest(out, disk); err != nil {
			return err
		}
	}
	if n.Kind == layer.File && !n.archived {
		return fmt.Errorf("a layer no longer has %.200q", n.Path)
	}
	if n.Kind == layer.File || n.Path == "/" {
		return nil
	}
	return out.WriteHeader(header(disk, n.Entry))
}

func header(disk int, e layer.Entry) *tar.Header {
	h := &tar.Header{
		Name: place(disk, e.Path), Typeflag: byte(e.Kind), Mode: int64(e.Mode), Size: e.Size, Linkname: e.Target, ModTime: e.ModTime,
		Uid: rootfs.User, Gid: rootfs.User, Format: tar.FormatPAX,
	}
	if e.Path == "/tmp" && e.Kind == layer.Dir {
		h.Mode = 0o1777 // programs check for the sticky bit, which a layer does not carry
	}
	return h
}
