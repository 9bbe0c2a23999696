package workspace

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/contract"
)

const maxArtifacts = 10_000

// Artifacts calls keep once for each regular file of /workspace, as the layers leave it, that a glob
// matches. It follows no link, and keeps nothing if the files hold more than limit bytes together.
// It returns the globs that matched no file.
func Artifacts(layers []layer.Layer, globs []string, limit int64, keep func(e layer.Entry, content io.Reader) error) (unmatched []string, err error) {
	if len(globs) == 0 {
		return nil, nil
	}
	final, err := newTree().with(context.Background(), layers)
	if errors.Is(err, errTooManyEntries) {
		return nil, fail(ArtifactsTooLarge, "artifacts cannot be collected: %v", err)
	}
	if err != nil {
		return nil, err
	}
	var chosen []*node
	unmatched, room := slices.Clone(globs), limit
	for _, n := range final.root.files() {
		matches := func(glob string) bool { return contract.MatchGlob(glob, relative(n.Path)) }
		if n.Kind != layer.File || !slices.ContainsFunc(globs, matches) {
			continue
		}
		if room -= n.Size; room < 0 {
			return nil, fail(ArtifactsTooLarge, "the artifacts pass the limit of %s at %q; narrow the globs or raise limits.artifact_size",
				byteSize(limit), relative(n.Path))
		}
		if chosen = append(chosen, n); len(chosen) > maxArtifacts {
			return nil, fail(ArtifactsTooLarge, "more than %d files are artifacts; narrow the globs, or put the files in an archive", maxArtifacts)
		}
		unmatched = slices.DeleteFunc(unmatched, matches)
	}
	return unmatched, read(layers, chosen, func(n *node, content io.Reader) error { return keep(n.Entry, content) })
}
