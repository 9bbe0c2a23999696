// Package images keeps the OCI images that an executor's boxes run on, unpacked. Each is pulled once however
// many ask for it, and the least recently used give way when the cache is full.
package images

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/oci/reference"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/images/unpack"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Options describes a cache.
type Options struct {
	// Dir is the cache's alone, and is closed to other users.
	Dir string
	// Size bounds the trees, and Largest the layers of one image as they are stored. Zero is the config's default.
	Size, Largest contract.Size
	// UID and GID own every entry of a tree. They matter only to root: any other user owns its trees itself.
	UID, GID int
}

// Cache is safe for concurrent use.
type Cache struct {
	dir           string
	size, largest contract.Size
	owner         unpack.Owner

	mu sync.Mutex
	// entries is nil until the folder has been read.
	entries map[key]*entry
	// doomed are the folders of entries that were dropped. They are removed as the lock is given up.
	doomed     []string
	prefetches map[prefetchKey]*prefetch
	// turns, by tenant, let one prefetch pull at a time.
	turns map[string]chan struct{}
}

// key has an image's origin in it because knowing a digest is no proof of being allowed the content: anybody
// can serve a manifest. Intake judges which repositories a tenant may use, and an import is its tenant's alone.
type key struct {
	Origin string `json:"origin"`
	Digest string `json:"digest"`
}

func keyOf(image *sandbox.Image) key {
	if image.Imported {
		return key{Origin: "imported by " + image.Tenant, Digest: image.Digest}
	}
	if name, err := reference.Parse(image.Reference); err == nil {
		return key{Origin: name.Repository(), Digest: image.Digest}
	}
	return key{Origin: image.Reference, Digest: image.Digest}
}

// entry is an image that is cached, or on its way. It changes under the cache's lock.
type entry struct {
	record
	// dir has a name that is never used again, so nothing has to wait until an old tree is removed.
	dir string
	// holders, oldest first, wait for the tree or use it.
	holders []*Tree
	// pull is nil once the tree is whole.
	pull  *pull
	saved time.Time
}

// New returns a cache, which touches the disk only once it is used.
func New(o Options) *Cache {
	bounds := config.Images{CacheSize: o.Size, MaxSize: o.Largest}
	c := &Cache{
		dir: o.Dir, size: bounds.Cache(), largest: bounds.Largest(),
		prefetches: map[prefetchKey]*prefetch{}, turns: map[string]chan struct{}{},
	}
	if c.owner = (unpack.Owner{UID: o.UID, GID: o.GID}); os.Geteuid() != 0 {
		c.owner = unpack.Owner{UID: os.Geteuid(), GID: os.Getegid()}
	}
	return c
}

// Tree is an unpacked image. It stays, and must not be changed, until it is released.
type Tree struct {
	// Dir is the image's root.
	Dir string
	// Env is the image's ENV.
	Env map[string]string

	cache *Cache
	entry *entry
	image *sandbox.Image
}

// Hold returns an image's tree, and first pulls it if need be. A pull goes on while anybody waits for it. The
// error is an *events.Failure if the image is at fault.
func (c *Cache) Hold(ctx context.Context, image *sandbox.Image) (*Tree, error) {
	t, p, err := c.join(image)
	if err != nil {
		return nil, err
	}
	if p != nil {
		select {
		case <-p.done:
			err = explain(image, p.err)
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	if err != nil {
		t.Release()
		return nil, err
	}
	c.mu.Lock()
	defer c.unlock()
	t.Dir, t.Env = t.entry.root(), maps.Clone(t.entry.Env)
	t.entry.use(image)
	return t, nil
}

// join adds a holder to an image's entry, and returns the pull that it must wait for, if there is one.
func (c *Cache) join(image *sandbox.Image) (*Tree, *pull, error) {
	c.mu.Lock()
	defer c.unlock()
	if err := c.load(); err != nil {
		return nil, nil, fmt.Errorf("open the image cache: %w", err)
	}
	k := keyOf(image)
	e := c.entries[k]
	if e == nil || e.pull == nil && !e.present() {
		if e != nil {
			c.drop(e)
		}
		e = &entry{record: c.newRecord(k), dir: filepath.Join(c.dir, strings.ToLower(rand.Text()))}
		e.pull, c.entries[k] = c.startPull(e), e
	}
	t := &Tree{cache: c, entry: e, image: image}
	e.holders = append(e.holders, t)
	return t, e.pull, nil
}

// Release may be called again.
func (t *Tree) Release() {
	if p := t.leave(); p != nil {
		p.stop()
	}
}

// leave returns the pull that nobody waits for any more, if there is one.
func (t *Tree) leave() *pull {
	c, e := t.cache, t.entry
	c.mu.Lock()
	defer c.unlock()
	i := slices.Index(e.holders, t)
	if i < 0 {
		return nil
	}
	e.holders = slices.Delete(e.holders, i, i+1)
	if e.pull != nil && len(e.holders) == 0 {
		c.forget(e)
		return e.pull
	}
	if e.pull == nil {
		e.use(t.image)
	}
	c.trim()
	return nil
}

// trim drops the least recently used trees until the cache is within its size, or all that are left are held.
func (c *Cache) trim() {
	var total int64
	for _, e := range c.entries {
		total += e.Size
	}
	for total > int64(c.size) {
		var oldest *entry
		for _, e := range c.entries {
			if len(e.holders) == 0 && (oldest == nil || e.used().Before(oldest.used())) {
				oldest = e
			}
		}
		if oldest == nil {
			return
		}
		c.drop(oldest)
		total -= oldest.Size
	}
}

// forget has the next asker start afresh.
func (c *Cache) forget(e *entry) {
	if c.entries[e.key] == e {
		delete(c.entries, e.key)
	}
}

func (c *Cache) drop(e *entry) {
	c.forget(e)
	c.doomed = append(c.doomed, e.dir)
}

func (c *Cache) unlock() {
	doomed := c.doomed
	c.doomed = nil
	c.mu.Unlock()
	for _, dir := range doomed {
		_ = remove(dir) // the next start tries again
	}
}
