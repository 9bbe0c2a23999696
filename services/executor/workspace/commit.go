package workspace

import (
	"bytes"
	"context"
	"io"
	"path/filepath"
	"strconv"
	"time"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/layer"
)

// history brings in the source's commits. Its result is zero if the source has none.
func (b *builder) history(ctx context.Context) (checkout git.Checkout, err error) {
	switch {
	case b.Source.Git != "":
		head, err := b.fetch(ctx)
		if err != nil {
			return checkout, err
		}
		return git.Checkout{Head: head, Index: head}, b.repo.Truncate(ctx, head, b.depth())
	case b.Source.Pack != "":
		err = b.readUpload(b.Source.Pack, b.MaxSize, func(pack io.Reader) error {
			checkout, err = b.repo.Unpack(ctx, pack, b.Source.Commit)
			return err
		})
		if b.Source.Archive == "" {
			checkout.Index = checkout.Head
		}
	}
	return checkout, err
}

// fetch watches the download grow, because git has no limit of its own for one.
func (b *builder) fetch(ctx context.Context) (string, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		ticker := time.NewTicker(100 * time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				// A file that git renames meanwhile spoils only this one count.
				if size, _ := diskUsage(filepath.Join(b.repo.Dir, "objects")); size > b.MaxSize {
					stop(git.ErrTooLarge)
				}
			}
		}
	}()
	return b.repo.Fetch(ctx, b.remote(), b.Source.Commit, b.depth())
}

// listTree returns a commit's entries other than folders, unless there are more than could fit.
func (b *builder) listTree(ctx context.Context, commit string) (files []git.File, err error) {
	var listed tally
	var size int64
	err = b.repo.ListTree(ctx, commit, func(f git.File) error {
		listed.add(f.Path)
		size += max(entryCost, int64(len(f.Path)))
		switch {
		case size > b.MaxSize:
			return b.tooLarge()
		case !git.ValidPath(f.Path, f.Mode == git.Symlink):
			return fail(SourceUnsupported, "the source holds %.200q, which git would refuse to write", f.Path)
		case f.Mode != git.Folder:
			files = append(files, f)
		}
		return listed.check()
	})
	return files, err
}

// addCommit puts a commit's files in the workspace, exactly as git stores them.
func (b *builder) addCommit(ctx context.Context, commit string) error {
	files, err := b.listTree(ctx, commit)
	if err != nil {
		return err
	}
	ids := make([]string, len(files))
	for i, f := range files {
		if f.Mode == git.Submodule {
			return fail(SourceUnsupported, git.SubmoduleRefusal, f.Path)
		}
		ids[i] = f.ID
	}
	if err := b.takeTimeOf(ctx, commit); err != nil {
		return err
	}
	return b.repo.ReadObjects(ctx, "blob", ids, func(i int, size int64, content io.Reader) error {
		return b.addBlob(files[i], size, content)
	})
}

// takeTimeOf dates the files by their commit, so that a base is the same whenever it is built.
func (b *builder) takeTimeOf(ctx context.Context, commit string) error {
	out, err := b.repo.Output(ctx, "log", "-1", "--format=%ct", commit, "--")
	seconds, _ := strconv.ParseInt(out, 10, 64)
	if committed := time.Unix(seconds, 0); committed.After(b.modTime) && committed.Before(time.Now()) {
		b.modTime = committed
	}
	return err
}

func (b *builder) addBlob(f git.File, size int64, content io.Reader) error {
	n := &node{id: f.ID, Entry: layer.Entry{
		Path: absolute(f.Path), Kind: layer.File, Mode: permissions(f.Mode), Size: size, ModTime: b.modTime,
	}}
	if f.Mode != git.Symlink && size > git.MaxLFSPointer {
		return b.add(n, content)
	}
	small, err := io.ReadAll(io.LimitReader(content, git.MaxPath+1))
	switch {
	case err != nil:
		return err
	case f.Mode == git.Symlink:
		n.Kind, n.Size, n.Target = layer.Symlink, 0, string(small)
	case git.IsLFSPointer(small):
		return fail(SourceUnsupported, git.LFSRefusal, f.Path)
	}
	return b.add(n, bytes.NewReader(small))
}
