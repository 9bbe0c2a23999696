package workspace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/contract"
)

// defaultMaxSize bounds a source where the sandbox has no disk limit.
const defaultMaxSize = 8 << 30

// Origin is a job's source, and the means to get it.
type Origin struct {
	Source contract.Source
	// Open reads one of the tenant's blobs. It fails with fs.ErrNotExist if there is none.
	Open func(digest string) (io.ReadCloser, error)
	// Secret is for a private remote: "user:password", or a bare token.
	Secret string
	// Trusted says that the URL came from the operator, and so may be a path, file:// or ssh.
	Trusted bool
	Route   git.Route
	// MaxSize is the most bytes that the workspace may have, its .git included. Zero means 8 GiB.
	MaxSize int64
}

func (o Origin) remote() git.Remote {
	return git.Remote{URL: o.Source.Git, Secret: o.Secret, Route: o.Route, Trusted: o.Trusted}
}

func (o Origin) depth() int {
	if o.Source.Depth == nil {
		return 1
	}
	return *o.Source.Depth
}

// Base is the workspace that a job starts from. It must be released.
type Base struct {
	// Commit is the source's commit that is checked out. It is empty if the source has none.
	Commit string
	// Tree is the git id of the tree that the diff is against.
	Tree string
	// Layer holds /workspace and its .git. It is nil for an empty workspace.
	Layer layer.Layer

	cache *Cache
	// entry is nil for an empty workspace.
	entry   *entry
	files   func() (*tree, error)
	objects []string
	// rules has a work tree only if the base has ignore rules.
	rules   git.Repo
	release func(keep bool)
}

// Release lets the cache drop the base, which must not be used again. A second call does nothing.
func (b *Base) Release() { b.release(true) }

// Discard is Release for a base that is not worth keeping. It goes as soon as no job uses it.
func (b *Base) Discard() { b.release(false) }

// Base returns the workspace for a source, building it unless the tenant has it already.
func (c *Cache) Base(ctx context.Context, tenant string, o Origin) (*Base, error) {
	src := o.Source
	if src.Git == "" && src.Dir == "" && src.Archive == "" && src.Pack == "" {
		return &Base{Tree: git.EmptyTree, cache: c, files: func() (*tree, error) { return newTree(), nil }, release: func(bool) {}}, nil
	}
	o.MaxSize = cmp.Or(o.MaxSize, defaultMaxSize)
	if err := o.check(); err != nil {
		return nil, o.blame(err)
	}
	if src.Git != "" {
		var err error
		if o.Source.Commit, err = c.resolve(ctx, o); err != nil {
			return nil, o.blame(err)
		}
	}
	e, err := c.acquire(ctx, o.key(tenant), func(dir string) error { return o.blame(build(ctx, dir, o)) })
	if err != nil {
		return nil, err
	}
	if e.manifest.Unpacked > o.MaxSize {
		c.release(e, true)
		return nil, o.tooLarge()
	}
	var once sync.Once
	b := &Base{
		Commit: e.manifest.Commit, Tree: e.manifest.Tree,
		Layer: func() (io.ReadCloser, error) { return os.Open(filepath.Join(e.dir, layerFile)) },
		cache: c, entry: e, files: e.files, objects: []string{filepath.Join(e.dir, repoDir, "objects")},
		release: func(keep bool) { once.Do(func() { c.release(e, keep) }) },
	}
	if e.manifest.HasRules {
		b.rules = git.Repo{Dir: filepath.Join(e.dir, repoDir), WorkTree: filepath.Join(e.dir, rulesDir)}
	}
	return b, nil
}

func (o Origin) check() error {
	switch src := o.Source; {
	case src.Dir != "":
		return fail(SourceUnsupported, "a dir source must be packed by the client, which sends an archive")
	case src.Git != "" && src.Archive+src.Pack != "":
		return fail(SourceUnsupported, "a source is a git URL or an upload, not both")
	case src.Pack != "" && !git.IsID(src.Commit):
		return fail(SourceUnsupported, "a pack needs its commit as a full SHA-1 id, not %q", src.Commit)
	case o.depth() < 0:
		return fail(SourceUnsupported, "a source's depth is a number of commits, or 0 for all of them")
	case src.Git != "":
		return o.remote().Check()
	}
	return nil
}

func (c *Cache) resolve(ctx context.Context, o Origin) (string, error) {
	if git.IsID(o.Source.Commit) {
		return o.Source.Commit, nil
	}
	repo, err := c.scratch()
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(repo.Dir)
	ctx, cancel := withBuildTimeout(ctx)
	defer cancel()
	return repo.Resolve(ctx, o.remote(), o.Source.Commit)
}

// key names a base. The credential is part of it: knowing a commit's id must not be enough to get
// what another job fetched.
func (o Origin) key(tenant string) string {
	src := o.Source
	parts := []string{cacheFormat, tenant, src.Archive, src.Pack, src.Git, src.Commit, o.Secret}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %d", parts, o.depth())))
}

func (o Origin) tooLarge() error {
	return fail(SourceTooLarge, "the source is over the limit of %s; send less, or raise resources.disk", contract.Size(o.MaxSize))
}

// blame turns the errors that a source caused into failures.
func (o Origin) blame(err error) error {
	switch {
	case errors.Is(err, git.ErrUnavailable):
		return fail(SourceUnavailable, "cannot get the source; check its address, commit and credential: %v", err)
	case errors.Is(err, git.ErrUnsupported):
		return fail(SourceUnsupported, "%v", err)
	case errors.Is(err, git.ErrRejected):
		return fail(SourceUnsupported, "the source's git objects are damaged or incomplete: %v", err)
	case errors.Is(err, git.ErrTooLarge):
		return o.tooLarge()
	case errors.Is(err, errTooManyEntries):
		return fail(SourceTooLarge, "%v", err)
	}
	return err
}
