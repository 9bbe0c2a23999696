package workspace

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/contract"
)

// The seal lists each artifact by its path, in an envelope that a verifier holds in memory.
const (
	maxArtifacts     = 100_000
	maxArtifactNames = 32 * contract.MiB
)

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
	chosen, unmatched, err := chooseArtifacts(final.root.files(), globs, limit)
	if err != nil {
		return nil, err
	}
	return unmatched, read(layers, chosen, func(n *node, content io.Reader) error { return keep(n.Entry, content) })
}

func chooseArtifacts(files []*node, globs []string, limit int64) (chosen []*node, unmatched []string, _ error) {
	var names contract.Size
	unmatched, room := slices.Clone(globs), limit
	for _, n := range files {
		matches := func(glob string) bool { return contract.MatchGlob(glob, relative(n.Path)) }
		if n.Kind != layer.File || !slices.ContainsFunc(globs, matches) {
			continue
		}
		if room -= n.Size; room < 0 {
			return nil, nil, fail(ArtifactsTooLarge, "the artifacts pass the limit of %s at %q; narrow the globs or raise limits.artifact_size",
				contract.Size(limit), relative(n.Path))
		}
		chosen, names = append(chosen, n), names+contract.Size(len(relative(n.Path)))
		if len(chosen) > maxArtifacts || names > maxArtifactNames {
			return nil, nil, fail(ArtifactsTooLarge, "the artifacts are more than %d files, or their paths come to more than %s; "+
				"narrow the globs, or put the files in an archive", maxArtifacts, maxArtifactNames)
		}
		unmatched = slices.DeleteFunc(unmatched, matches)
	}
	return chosen, unmatched, nil
}
