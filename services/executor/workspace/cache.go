package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/triplane-run/triplane/internal/git"
)

// What a Cache holds when it is full.
const (
	cachedBytes = 10 << 30
	cachedBases = 64
)

// Cache keeps bases on disk, and drops the least recently used once it is full. It is safe for
// concurrent use.
type Cache struct {
	// A base is built in temp and moved to bases, so whatever is there is whole.
	bases, temp string
	maxBytes    int64
	maxBases    int

	mu      sync.Mutex
	entries map[string]*entry
}

type entry struct {
	dir string
	// turn is held by whoever is finding out if the entry is built, or is building or unpacking it.
	turn chan struct{}
	// unfit says why it could not be unpacked, so that no other job tries. It goes with the turn.
	unfit error
	// files loads the base's tree, which jobs then share.
	files func() (*tree, error)

	// These change under the cache's lock. The manifest is nil until the entry is built, and then fixed.
	manifest *manifest
	users    int
	// hasFolder is set once it is unpacked, or being so.
	hasFolder bool
	// used is zero for a base that is not to be kept.
	used time.Time
}

// NewCache opens the cache in dir, which no other process may use.
func NewCache(dir string) (*Cache, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	c := &Cache{
		bases: filepath.Join(dir, "bases"), temp: filepath.Join(dir, "tmp"),
		maxBytes: cachedBytes, maxBases: cachedBases, entries: map[string]*entry{},
	}
	if err := errors.Join(os.RemoveAll(c.temp), os.MkdirAll(c.temp, 0o700), os.MkdirAll(c.bases, 0o700)); err != nil {
		return nil, err
	}
	found, err := os.ReadDir(c.bases)
	if err != nil {
		return nil, err
	}
	for _, folder := range found {
		e := c.newEntry(folder.Name())
		info, err := folder.Info()
		if err == nil {
			e.manifest, err = readManifest(e.dir)
		}
		if err == nil {
			unpacked, _ := os.ReadDir(filepath.Join(e.dir, unpackedDir)) // most have none
			e.used, e.hasFolder, c.entries[folder.Name()] = info.ModTime(), len(unpacked) > 0, e
		} else if err := os.RemoveAll(e.dir); err != nil {
			return nil, err
		}
	}
	c.trim()
	return c, nil
}

func (c *Cache) newEntry(key string) *entry {
	dir := filepath.Join(c.bases, key)
	return &entry{dir: dir, turn: make(chan struct{}, 1), files: lazyTree(dir)}
}

// size is what the entry takes on disk.
func (e *entry) size() int64 {
	switch {
	case e.manifest == nil:
		return 0
	case e.hasFolder:
		return e.manifest.Stored + e.manifest.Extent.Bytes + e.manifest.Extent.Entries*entryCost
	}
	return e.manifest.Stored
}

// acquire returns a built entry, which stays until it is released. Jobs take turns to build, so one
// job's cancellation or size limit never fails another.
func (c *Cache) acquire(ctx context.Context, key string, build func(dir string) error) (*entry, error) {
	c.mu.Lock()
	e := c.entries[key]
	if e == nil {
		e = c.newEntry(key)
		c.entries[key] = e
	}
	e.users++
	c.mu.Unlock()

	var err error
	select {
	case e.turn <- struct{}{}:
		if e.manifest == nil {
			err = c.fill(e, build)
		}
		<-e.turn
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		c.release(e, true)
		return nil, err
	}
	_ = os.Chtimes(e.dir, time.Time{}, time.Now()) // only the order of eviction after a restart depends on it
	c.trim()
	return e, nil
}

func (c *Cache) fill(e *entry, build func(dir string) error) error {
	dir, err := os.MkdirTemp(c.temp, "base-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := build(dir); err != nil {
		return err
	}
	built, err := readManifest(dir)
	if err != nil {
		return err
	}
	if err := os.Rename(dir, e.dir); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	e.manifest = built
	return nil
}

func (c *Cache) release(e *entry, keep bool) {
	c.mu.Lock()
	e.users, e.used = e.users-1, time.Now()
	if !keep {
		e.used = time.Time{}
	}
	if e.users == 0 && e.manifest == nil {
		delete(c.entries, filepath.Base(e.dir))
	}
	c.mu.Unlock()
	c.trim()
}

// trim drops bases until the cache is within its bounds, or all that are left are in use.
func (c *Cache) trim() {
	for trash := c.evict(); trash != ""; trash = c.evict() {
		_ = os.RemoveAll(trash) // the next start clears what is left
	}
}

// evict moves one base aside, if one must go, and returns where it is now.
func (c *Cache) evict() (trash string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var oldest *entry
	var total int64
	for _, e := range c.entries {
		total += e.size()
		if e.users == 0 && (oldest == nil || e.used.Before(oldest.used)) {
			oldest = e
		}
	}
	if oldest == nil || !oldest.used.IsZero() && total <= c.maxBytes && len(c.entries) <= c.maxBases {
		return ""
	}
	trash = filepath.Join(c.temp, "evicted-"+rand.Text())
	if err := os.Rename(oldest.dir, trash); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	delete(c.entries, filepath.Base(oldest.dir))
	return trash
}

// scratch returns a private repository, whose Dir the caller removes.
func (c *Cache) scratch(borrowed ...string) (git.Repo, error) {
	dir := filepath.Join(c.temp, "git-"+rand.Text())
	repo, err := git.Init(dir, borrowed...)
	if err != nil {
		return git.Repo{}, errors.Join(err, os.RemoveAll(dir))
	}
	return repo, nil
}
