package drive

import (
	"crypto/sha256"
	"io"
	"maps"
	"path"
	"slices"

	"github.com/triplane-run/triplane/internal/layer"
)

// change is how one state of a drive differs from another. Its lists are in order of path.
type change struct {
	// written are the files and links that are new, or hold something else.
	written []layer.Entry
	// deleted are the entries whose paths now hold nothing, or another kind of thing.
	deleted []layer.Entry
	// used is the size of the files, and room what they take in a sandbox, which gives each whole pages.
	used, room int64
}

const page = 4096

type item struct {
	layer.Entry
	sum [sha256.Size]byte
}

// compare takes two layers that each hold a whole state, and so no path twice.
func compare(before, after layer.Layer) (c change, err error) {
	was, err := index(before)
	if err != nil {
		return c, err
	}
	now, err := index(after)
	if err != nil {
		return c, err
	}
	implied := map[string]bool{}
	for _, p := range slices.Sorted(maps.Keys(now)) {
		is, old := now[p], was[p]
		c.used, c.room = c.used+is.Size, c.room+(is.Size+page-1)/page*page
		if is.Kind != layer.Dir && (is.Kind != old.Kind || is.sum != old.sum || is.Target != old.Target) {
			c.written = append(c.written, is.Entry)
		}
		for dir := path.Dir(p); !implied[dir]; dir = path.Dir(dir) {
			implied[dir] = true
		}
	}
	for _, p := range slices.Sorted(maps.Keys(was)) {
		if old := was[p]; old.Kind != now[p].Kind && (old.Kind != layer.Dir || !implied[p]) {
			c.deleted = append(c.deleted, old.Entry)
		}
	}
	return c, nil
}

func index(l layer.Layer) (map[string]item, error) {
	items := map[string]item{}
	return items, l.Walk(func(e layer.Entry, content io.Reader) error {
		sum := sha256.New()
		_, err := io.Copy(sum, content)
		items[e.Path] = item{e, [sha256.Size]byte(sum.Sum(nil))}
		return err
	})
}

func countFiles(entries []layer.Entry) (n int) {
	for _, e := range entries {
		if e.Kind != layer.Dir {
			n++
		}
	}
	return n
}
