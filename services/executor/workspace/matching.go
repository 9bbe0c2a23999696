package workspace

import (
	"cmp"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/contract"
)

// span is where the base's layer has an entry, with its header and its padding.
type span struct{ Start, End int64 }

// Matching returns a layer of the base's files and links that a glob matches, and reads no others to make it.
// It is nil for an empty workspace.
func (b *Base) Matching(globs []string) (layer.Layer, error) {
	if b.entry == nil {
		return nil, nil
	}
	files, err := b.files()
	if err != nil {
		return nil, err
	}
	var spans []span
	for _, glob := range globs {
		files.root.candidates(strings.Split(path.Clean(glob), "/"), func(n *node) {
			if contract.MatchGlob(glob, relative(n.Path)) {
				spans = append(spans, n.stored)
			}
		})
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.Start, b.Start) })
	spans = slices.Compact(spans)
	return func() (io.ReadCloser, error) {
		file, err := os.Open(filepath.Join(b.entry.dir, layerFile))
		if err != nil {
			return nil, err
		}
		entries := make([]io.Reader, len(spans))
		for i, s := range spans {
			entries[i] = io.NewSectionReader(file, s.Start, s.End-s.Start)
		}
		return struct {
			io.Reader
			io.Closer
		}{io.MultiReader(entries...), file}, nil
	}, nil
}

// candidates visits the files and links at or under n, less those that the first names of a glob rule out.
func (n *node) candidates(glob []string, visit func(*node)) {
	if !n.isFolder() {
		visit(n)
		return
	}
	name, rest := "*", []string(nil)
	// Each of the others may stand for any number of folders.
	if len(glob) > 0 && glob[0] != "." && !strings.Contains(glob[0], "**") && !strings.ContainsAny(glob[0], `{[\`) {
		name, rest = glob[0], glob[1:]
	}
	for childName, child := range n.children {
		if matched, _ := path.Match(name, childName); matched {
			child.candidates(rest, visit)
		}
	}
}
