package layer

import (
	"io"
	"io/fs"
	"strings"
	"time"
)

// Squash writes one layer that does to any tree what these do, one after another. It leaves out what a later
// entry replaces and, if keep is not nil, each path of which that says false.
func Squash(w io.Writer, layers []Layer, keep func(path string) bool) error {
	root, n := &trace{}, 0
	for _, l := range layers {
		err := l.Walk(func(e Entry, _ io.Reader) error {
			if n++; keep == nil || keep(e.Path) {
				root.at(e.Path).note(e, n)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}

	out, n := NewWriter(w), 0
	for _, l := range layers {
		err := l.Walk(func(e Entry, content io.Reader) error {
			n++
			switch t := root.find(e.Path); {
			case t == nil:
				return nil
			case n == t.folderAt:
				e.Mode, e.ModTime = t.mode, t.modTime
				return out.Add(e, nil)
			case n != t.replacedAt:
				return nil
			case t.folderAt != 0:
				return out.Add(Entry{Path: e.Path, Kind: Deleted}, nil) // all that counts is that the folder starts empty
			default:
				return out.Add(e, content)
			}
		})
		if err != nil {
			return err
		}
	}
	return out.Close()
}

// trace says which entries still count at a path. They are numbered from 1, across all layers. It holds no
// whole path, since a guest can make millions of long ones.
type trace struct {
	// replacedAt is the last entry that is no folder.
	replacedAt int
	// folderAt is the first folder after that, so that it comes before what it holds, and the last gives its mode and time.
	folderAt int
	mode     fs.FileMode
	modTime  time.Time
	children map[string]*trace
}

func (t *trace) note(e Entry, n int) {
	if e.Kind != Dir {
		*t = trace{replacedAt: n}
		return
	}
	if t.folderAt == 0 {
		t.folderAt = n
	}
	t.mode, t.modTime = e.Mode, e.ModTime
}

func (t *trace) at(path string) *trace {
	for name := range strings.SplitSeq(path[1:], "/") {
		if t.children == nil {
			t.children = map[string]*trace{}
		}
		if t.children[name] == nil {
			t.children[strings.Clone(name)] = &trace{}
		}
		t = t.children[name]
	}
	return t
}

func (t *trace) find(path string) *trace {
	for name := range strings.SplitSeq(path[1:], "/") {
		if t = t.children[name]; t == nil {
			return nil
		}
	}
	return t
}
