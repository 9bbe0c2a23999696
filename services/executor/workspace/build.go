package workspace

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

const (
	// buildTimeout ends a fetch that trickles, or a pack that was made to keep git busy.
	buildTimeout = 30 * time.Minute
	// minAlloc is what git needs for its own tables, however small the workspace.
	minAlloc = 64 << 20
	// entryCost is what a file, a folder or a link counts for besides its bytes.
	entryCost = 256
)

// builder makes the folder of one stored base.
type builder struct {
	Origin
	dir  string
	repo git.Repo
	out  *layer.Writer
	// modTime is given to whatever has no time of its own.
	modTime time.Time

	files    *tree
	manifest manifest
}

func withBuildTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, buildTimeout,
		fail(SourceTooLarge, "the source took more than the limit of %s to fetch and unpack", buildTimeout))
}

func build(ctx context.Context, dir string, o Origin) error {
	ctx, cancel := withBuildTimeout(ctx)
	defer cancel()
	repo, err := git.Init(filepath.Join(dir, repoDir))
	if err != nil {
		return err
	}
	repo.MaxAlloc = max(o.MaxSize, minAlloc)
	if err := os.Mkdir(filepath.Join(dir, rulesDir), 0o700); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(dir, layerFile))
	if err != nil {
		return err
	}
	defer file.Close()
	buffered := bufio.NewWriterSize(file, 256<<10)
	b := &builder{
		Origin: o, dir: dir, repo: repo, out: layer.NewWriter(buffered), files: newTree(),
		modTime: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), // zip files can hold none before 1980
	}
	if err := b.fill(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err) // whatever tripped over git's death is only a symptom
	}
	if err := b.out.Close(); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return seal(dir, b.manifest, b.files)
}

func (b *builder) fill(ctx context.Context) error {
	checkout, err := b.history(ctx)
	if err != nil {
		return err
	}
	b.manifest.Commit = checkout.Head
	if err := b.writeFolder(sandbox.Workspace); err != nil {
		return err
	}
	base := checkout.Head
	if b.Source.Archive == "" {
		err = b.addCommit(ctx, base)
	} else {
		base, err = b.addArchive(ctx)
	}
	if err != nil {
		return err
	}
	if b.manifest.Tree, err = b.repo.Output(ctx, "rev-parse", base+"^{tree}"); err != nil {
		return err
	}
	if checkout.Head == "" {
		checkout = git.Checkout{Head: base, Index: base, Branch: "main"}
	}
	return b.addGitDir(ctx, checkout)
}

// add puts one of the source's entries in the workspace, after any folders that it implies.
func (b *builder) add(n *node, content io.Reader) error {
	name := relative(n.Path)
	if !belongs(n.Entry) {
		return fail(SourceUnsupported, "the source holds %.200q, which git would refuse to write", name)
	}
	if old := b.files.find(n.Path); old.isFolder() && n.isFolder() {
		return nil
	} else if old != nil {
		return fail(SourceUnsupported, "the source holds %.200q twice", name)
	}
	switch dir := path.Dir(n.Path); {
	case b.files.find(dir) == nil:
		implied := folder(dir)
		implied.ModTime = b.modTime
		if err := b.add(implied, nil); err != nil {
			return err
		}
	case !b.files.find(dir).isFolder():
		return fail(SourceUnsupported, "the source holds %.200q beneath a file or a link", name)
	}
	b.files.put(n)
	if err := b.files.made.check(); err != nil {
		return err
	}
	n.stored.Start = b.out.Size()
	defer func() { n.stored.End = b.out.Size() }()
	if n.Kind == layer.File && path.Base(name) == ".gitignore" {
		return b.addRules(n.Entry, content)
	}
	return b.write(n.Entry, content)
}

// addRules writes a .gitignore to the layer, and keeps a copy for the diff.
func (b *builder) addRules(e layer.Entry, content io.Reader) error {
	b.manifest.HasRules = true
	rules, err := os.OpenRoot(filepath.Join(b.dir, rulesDir))
	if err != nil {
		return err
	}
	defer rules.Close()
	name := relative(e.Path)
	if len(rules.Name())+len(name) >= git.MaxPath {
		return fail(SourceUnsupported, "the path of %.200q is too long", name)
	}
	if err := rules.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	kept, err := rules.Create(name)
	if err != nil {
		return err
	}
	defer kept.Close()
	return b.write(e, io.TeeReader(content, kept))
}

// write adds an entry to the layer, if there is room for it.
func (b *builder) write(e layer.Entry, content io.Reader) error {
	if e.Size > b.MaxSize-b.manifest.Unpacked-entryCost {
		return b.tooLarge()
	}
	b.manifest.Unpacked += e.Size + entryCost
	b.manifest.Extent.Add(e)
	return b.out.Add(e, content)
}

func (b *builder) writeFolder(path string) error {
	return b.write(layer.Entry{Path: path, Kind: layer.Dir, Mode: 0o755, ModTime: b.modTime}, nil)
}
