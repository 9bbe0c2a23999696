package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/triplane-run/triplane/services/executor/bootid"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Shared describes the base to a driver, as the layer at an index. It is nil for an empty workspace.
func (b *Base) Shared(index int) *sandbox.Base {
	if b.entry == nil {
		return nil
	}
	folder := func(ctx context.Context, variant string, fill func(string) error) (string, error) {
		return b.cache.unpacked(ctx, b.entry, variant, fill)
	}
	return &sandbox.Base{Index: index, Extent: b.entry.manifest.Extent, Folder: folder}
}

// unpacked returns the folder that holds an entry's files. Syncing them would cost more than making them, so the
// folder has the boot in its name, and is made again after the next.
func (c *Cache) unpacked(ctx context.Context, e *entry, variant string, fill func(dir string) error) (string, error) {
	boot, err := bootid.Read()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(e.dir, unpackedDir, boot+"-"+variant)
	select {
	case e.turn <- struct{}{}:
		defer func() { <-e.turn }()
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	if _, err := os.Lstat(dir); err == nil || e.unfit != nil {
		return dir, e.unfit
	}
	c.countFolder(e, true)
	c.trim()
	if err = c.makeFolder(dir, fill); ctx.Err() == nil {
		e.unfit = err
	}
	c.countFolder(e, err == nil)
	return dir, err
}

func (c *Cache) countFolder(e *entry, has bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.hasFolder = has
}

// makeFolder puts a folder in place whole, as the only one in its parent.
func (c *Cache) makeFolder(dir string, fill func(dir string) error) error {
	parent := filepath.Dir(dir)
	if err := errors.Join(os.RemoveAll(parent), os.Mkdir(parent, 0o700)); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(c.temp, "unpacked-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	if err := fill(draft); err != nil {
		return err
	}
	return os.Rename(draft, dir)
}
