package workspace

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const (
	maxChanges = 100_000
	// maxCompared bounds each piece of memory that git takes to compare files.
	maxCompared = 1 << 30
)

// DiffInput is what a sandbox did, and where to write the outcome. After an error, whatever was
// written is incomplete.
type DiffInput struct {
	// Setup and Steps are the layers that the sandbox returned, in order.
	Setup, Steps []layer.Layer
	// Shared counts the first of Setup whose files a step may change too. The patch then has both changes.
	Shared int
	// Patch receives what the steps changed, for `git apply` on the base. It may be nil.
	Patch io.Writer
	// Applied receives a layer that makes the patch's changes, and no others, on top of the base and
	// Setup. It may be nil.
	Applied io.Writer
	// Limit is the most bytes that the patch may have.
	Limit int64
}

// Diff lists the files of a patch.
type Diff struct{ Changes []events.Change }

// Diff works out what the steps changed in /workspace. It is safe for concurrent use.
func (b *Base) Diff(ctx context.Context, in DiffInput) (Diff, error) {
	changes, err := b.diff(ctx, in)
	switch {
	case errors.Is(err, errTooManyEntries):
		err = fail(DiffTooLarge, "the diff cannot be made: %v", err)
	case errors.Is(err, git.ErrTooLarge):
		err = fail(DiffTooLarge, "a changed file needs more than the limit of %s to compare; have .gitignore name it", contract.Size(maxCompared))
	}
	return Diff{Changes: changes}, err
}

func (b *Base) diff(ctx context.Context, in DiffInput) ([]events.Change, error) {
	if touched, err := touches(ctx, in.Steps); !touched {
		return nil, err
	}
	base, err := b.files()
	if err != nil {
		return nil, err
	}
	shared, err := base.with(ctx, in.Setup[:in.Shared])
	if err != nil {
		return nil, err
	}
	prepared, err := shared.with(ctx, in.Setup[in.Shared:])
	if err != nil {
		return nil, err
	}
	final, err := prepared.with(ctx, in.Steps)
	if err != nil {
		return nil, err
	}
	edits, err := b.dropIgnored(ctx, editsBetween(base, shared, prepared, final))
	if err != nil || len(edits) == 0 {
		return nil, err
	}
	if name := beyondCompare(edits); name != "" {
		return nil, fail(DiffTooLarge, "%.200q is over the limit of %s for a changed file; have .gitignore name it", relative(name), contract.Size(maxCompared))
	}

	// The job's objects go in a repository of its own, which only reads the base's.
	repo, err := b.cache.scratch(b.objects...)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(repo.Dir)
	repo.MaxAlloc = maxCompared
	err = repo.Import(ctx, func(importer *git.Importer) error {
		edits, err = importEdits(importer, in, base, edits)
		return err
	})
	if err != nil || len(edits) == 0 {
		return nil, err
	}
	// Git cannot apply a patch that renames a link and puts a folder in its place.
	renames := !slices.ContainsFunc(edits, func(e edit) bool { return e.base.blob().Mode == git.Symlink && final.find(e.path).isFolder() })
	changes, err := writePatch(ctx, repo, cmp.Or(in.Patch, io.Discard), in.Limit, renames)
	if err != nil {
		return nil, err
	}
	if in.Applied != nil {
		err = writeApplied(in.Applied, in.Steps, prepared, edits)
	}
	return changes, err
}

// dropIgnored removes the edits to files that the base does not track, and that its rules ignore.
func (b *Base) dropIgnored(ctx context.Context, edits []edit) ([]edit, error) {
	var untracked []string
	for _, e := range edits {
		if e.base == nil && b.rules.WorkTree != "" {
			untracked = append(untracked, relative(e.path))
		}
	}
	ignored, err := b.rules.Ignored(ctx, untracked)
	return slices.DeleteFunc(edits, func(e edit) bool {
		return ignored[relative(e.path)] || e.base != nil && e.base.ignored
	}), err
}

// beyondCompare returns the path of a file that git would fail to compare, which saves storing gigabytes to learn that.
// A file with the size of an earlier one may only have been touched or moved, so it is left to git.
func beyondCompare(edits []edit) string {
	earlier := map[int64]bool{}
	for _, e := range edits {
		for _, n := range []*node{e.base, e.was} {
			if n != nil && n.Size > maxCompared {
				earlier[n.Size] = true
			}
		}
	}
	for _, e := range edits {
		if e.now != nil && e.now.Size > maxCompared && !earlier[e.now.Size] {
			return e.path
		}
	}
	return ""
}

// importEdits stores the files of the edits, and returns the edits that change anything. It leaves
// two branches, before and after, that hold those files and no others.
func importEdits(importer *git.Importer, in DiffInput, base *tree, edits []edit) ([]edit, error) {
	var unhashed []*node
	for _, e := range edits {
		for _, n := range []*node{e.was, e.now} {
			if n != nil && n != e.base {
				unhashed = append(unhashed, n)
			}
		}
	}
	isText := map[*node]bool{}
	sniffer := bufio.NewReaderSize(nil, 8000) // git calls a file binary if this much of it holds a NUL
	hash := func(n *node, content io.Reader) (err error) {
		sniffer.Reset(content)
		start, _ := sniffer.Peek(sniffer.Size())
		isText[n] = bytes.IndexByte(start, 0) < 0
		n.id, err = importBlob(importer, n.Entry, func(w io.Writer) error {
			_, err := io.CopyN(w, sniffer, n.Size)
			return err
		})
		return err
	}
	if err := cmp.Or(read(in.Setup, unhashed, hash), read(in.Steps, unhashed, hash)); err != nil {
		return nil, err
	}

	edits = slices.DeleteFunc(edits, func(e edit) bool { return e.was.blob() == e.now.blob() || e.shared && e.base.blob() == e.now.blob() })
	if name := conflict(base, edits); name != "" {
		return nil, fail(SetupConflict, "a step changed %q, which setup had changed too, so no patch can tell them apart; "+
			"have setup leave it alone, or have .gitignore name it", relative(name))
	}
	if len(edits) > maxChanges {
		return nil, fail(DiffTooLarge, "the steps changed more than the limit of %d files; have .gitignore name what is generated", maxChanges)
	}
	var before, after []git.File
	var growth int64
	for _, e := range edits {
		if e.base != nil {
			before, growth = append(before, e.base.blob()), growth-e.base.Size
		}
		if e.now != nil {
			after = append(after, e.now.blob())
		}
		if isText[e.now] {
			growth += e.now.Size
		}
	}
	// A patch spells out all new text, so git need not load gigabytes to learn that it is too long.
	if growth > in.Limit {
		return nil, patchTooLarge(in.Limit)
	}
	importer.Commit("before", "", before)
	importer.Commit("after", "", after)
	return edits, nil
}

// importBlob stores a link's target, or the file that write gives, and returns its id.
func importBlob(importer *git.Importer, e layer.Entry, write func(io.Writer) error) (string, error) {
	if e.Kind == layer.File {
		return importer.Blob(e.Size, write)
	}
	return importer.Blob(int64(len(e.Target)), func(w io.Writer) error {
		_, err := strings.NewReader(e.Target).WriteTo(w)
		return err
	})
}
