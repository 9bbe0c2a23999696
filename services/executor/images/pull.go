package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/oci"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/images/unpack"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

const maxEntries = 2_000_000

// pull fills an entry. It belongs to none of those who wait for it.
type pull struct {
	cache  *Cache
	entry  *entry
	cancel func()
	// err is set before done is closed.
	done chan struct{}
	err  error
	// progress changes under the cache's lock.
	progress events.Pull
}

func (c *Cache) startPull(e *entry) *pull {
	ctx, cancel := context.WithCancel(context.Background())
	p := &pull{cache: c, entry: e, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		defer cancel()
		p.end(p.fill(ctx))
	}()
	return p
}

// stop waits a little, so that as a rule nothing of a pull outlives the last job that wanted it.
func (p *pull) stop() {
	p.cancel()
	select {
	case <-p.done:
	case <-time.After(2 * time.Second):
	}
}

func (p *pull) fill(ctx context.Context) (env []string, size int64, err error) {
	c, e := p.cache, p.entry
	image, err := oci.Open(ctx, p, e.Digest, platform, c.largest)
	if err != nil {
		return nil, 0, err
	}
	if image.Size() > int64(c.size) {
		// Found out later, this would have cost all the other images their place.
		return nil, 0, oci.Errorf(oci.TooLarge, "its layers have %d bytes, and the operator's images.cache_size is %s", image.Size(), c.size)
	}
	p.update(func() { p.progress.TotalBytes, p.progress.Layers = image.Size(), len(image.Layers) })
	if err := errors.Join(os.MkdirAll(e.dir, 0o700), os.Chmod(c.dir, 0o700)); err != nil {
		return nil, 0, err
	}
	tree, err := unpack.New(e.root(), unpack.Options{
		MaxSize: int64(c.size), MaxEntries: maxEntries, Owner: &c.owner,
		Grow: func(bytes int64) { p.update(func() { e.Size += bytes; c.trim() }) },
	})
	if err != nil {
		return nil, 0, err
	}
	defer tree.Close()
	for i, layer := range image.Layers {
		p.update(func() { p.progress.Layer = i + 1 })
		if err := p.apply(ctx, tree, image, layer); err != nil {
			return nil, 0, fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	if size, err = tree.Finish(); err != nil {
		return nil, 0, err
	}
	return image.Env, size, onFolder(e.dir, flush)
}

func (p *pull) apply(ctx context.Context, tree *unpack.Tree, image *oci.Image, layer oci.Layer) error {
	r, err := image.Read(ctx, layer, func(bytes int64) { p.update(func() { p.progress.Bytes += bytes }) })
	if err != nil {
		return err
	}
	defer r.Close()
	return tree.Apply(ctx, r)
}

func (p *pull) update(change func()) {
	p.cache.mu.Lock()
	defer p.cache.unlock()
	change()
}

func (p *pull) end(env []string, size int64, err error) {
	c, e := p.cache, p.entry
	c.mu.Lock()
	defer c.unlock()
	if err == nil && len(e.holders) == 0 {
		err = context.Canceled // and another pull may have taken its place
	}
	if p.err = err; err != nil {
		c.drop(e)
		return
	}
	e.Env, e.Size, e.pull = variables(env), size, nil
}

func variables(env []string) map[string]string {
	named := map[string]string{}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		named[name] = value
	}
	return named
}

// source is that of somebody who still waits. One who has left may have lost the right to read from theirs.
func (p *pull) source() (oci.Source, error) {
	p.cache.mu.Lock()
	defer p.cache.unlock()
	if len(p.entry.holders) == 0 {
		return nil, context.Canceled
	}
	return p.entry.holders[0].image.Source, nil
}

func (p *pull) Manifest(ctx context.Context, digest string) ([]byte, error) {
	source, err := p.source()
	if err != nil {
		return nil, err
	}
	return source.Manifest(ctx, digest)
}

func (p *pull) Blob(ctx context.Context, digest string) (io.ReadCloser, error) {
	source, err := p.source()
	if err != nil {
		return nil, err
	}
	return source.Blob(ctx, digest)
}

// Pulling says how far the pull of an image is. It returns nil if there is none.
func (c *Cache) Pulling(image *sandbox.Image) *events.Pull {
	c.mu.Lock()
	defer c.unlock()
	e := c.entries[keyOf(image)]
	if e == nil || e.pull == nil {
		return nil
	}
	progress := e.pull.progress
	progress.Reference = image.Reference
	return &progress
}

// explain gives a pull's error the asker's own name for the image, and a reason if the image is at fault.
func explain(image *sandbox.Image, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("pull %s: %w", image.Reference, err)
	refusal, refused := errors.AsType[*unpack.Refusal](err)
	switch unread, _ := errors.AsType[*oci.Error](err); {
	case refused && refusal.TooLarge:
		return &events.Failure{Reason: events.ReasonImageTooLarge, Message: err.Error() + ", and does not fit an executor's cache (images.cache_size)"}
	case refused:
		return &events.Failure{Reason: events.ReasonImageInvalid, Message: err.Error()}
	case oci.Lasting(err):
		return &events.Failure{Reason: reasons[unread.Kind], Message: err.Error()}
	default:
		return err
	}
}

var reasons = map[oci.Kind]events.Reason{
	oci.NotFound: events.ReasonImageUnavailable, oci.Denied: events.ReasonImageUnavailable, oci.Forbidden: events.ReasonImageUnavailable,
	oci.WrongPlatform: events.ReasonImageInvalid, oci.NotAnImage: events.ReasonImageInvalid, oci.Corrupt: events.ReasonImageInvalid,
	oci.TooLarge: events.ReasonImageTooLarge,
}
