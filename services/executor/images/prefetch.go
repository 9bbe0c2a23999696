package images

import (
	"context"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// prefetchPatience is how long a prefetch goes on, and its outcome is kept, after somebody last waited for it.
const prefetchPatience = 10 * time.Second

type prefetchKey struct {
	tenant            string
	reference, digest string
}

// prefetch holds an image on behalf of somebody who is not here, and keeps asking.
type prefetch struct {
	lapse *time.Timer
	// cached and err are set before done is closed.
	done   chan struct{}
	cached events.CachedImage
	err    error
}

// Prefetch pulls an image that no box needs yet. If that takes longer than wait it returns nil, and the pull
// goes on for as long as it is asked for again and ctx lasts.
func (c *Cache) Prefetch(ctx context.Context, image *sandbox.Image, wait time.Duration) (*events.CachedImage, error) {
	k := prefetchKey{tenant: image.Tenant, reference: image.Reference, digest: image.Digest}
	c.mu.Lock()
	p := c.prefetches[k]
	if p == nil || !p.lapse.Reset(wait+prefetchPatience) {
		p = c.startPrefetch(ctx, k, image, wait)
		c.prefetches[k] = p
	}
	c.unlock()

	select {
	case <-p.done:
		p.lapse.Stop()
		c.endPrefetch(k, p)
		return &p.cached, p.err
	case <-time.After(wait):
		return nil, nil
	}
}

func (c *Cache) startPrefetch(ctx context.Context, k prefetchKey, image *sandbox.Image, wait time.Duration) *prefetch {
	ctx, cancel := context.WithCancel(ctx)
	p := &prefetch{done: make(chan struct{})}
	p.lapse = time.AfterFunc(wait+prefetchPatience, func() {
		cancel()
		c.endPrefetch(k, p)
	})
	turn := c.turnFor(image)
	go func() {
		defer close(p.done)
		defer cancel()
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
		case <-ctx.Done():
			p.err = context.Cause(ctx)
			return
		}
		tree, err := c.Hold(ctx, image)
		if p.err = err; err != nil {
			return
		}
		tree.Release()
		c.mu.Lock()
		defer c.unlock()
		p.cached = tree.entry.describe(image.Tenant)
	}()
	return p
}

// turnFor returns a channel with room for one. A tree that is being pulled never gives way, and a prefetch takes no
// slot, so without turns one caller could fill the disk however small the cache is.
func (c *Cache) turnFor(image *sandbox.Image) chan struct{} {
	if e := c.entries[keyOf(image)]; e != nil && e.pull == nil {
		return make(chan struct{}, 1) // there is nothing to pull
	}
	if c.turns[image.Tenant] == nil {
		c.turns[image.Tenant] = make(chan struct{}, 1)
	}
	return c.turns[image.Tenant]
}

func (c *Cache) endPrefetch(k prefetchKey, p *prefetch) {
	c.mu.Lock()
	defer c.unlock()
	if c.prefetches[k] == p {
		delete(c.prefetches, k)
	}
}
