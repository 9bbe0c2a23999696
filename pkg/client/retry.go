package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

// Permanent marks an error of the HTTP transport that trying again would not mend.
func Permanent(err error) error { return permanent{err} }

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// persist calls try until it succeeds, is refused, or has failed for too long. A try that makes progress
// says so, which renews the patience.
func (c *Client) persist(ctx context.Context, try func(progress func()) error) error {
	var failingSince time.Time
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := try(func() { failingSince = time.Time{} })
		if p, ok := errors.AsType[permanent](err); ok {
			return p.error
		}
		asked, usual := time.Duration(0), 30*time.Second
		switch refusal, refused := errors.AsType[*events.Error](err); {
		case refused && refusal.Code == events.RateLimited:
			asked = time.Duration(refusal.RetryAfter) * time.Second
		case err == nil || refused && refusal.Code != events.Unavailable:
			return err
		case refused && len(refusal.Problems) > 0:
			usual = 3 * time.Second // what is away is the job's registry, whose name may be misspelt
		}
		if failingSince = cmp.Or(failingSince, time.Now()); time.Since(failingSince)+asked > cmp.Or(c.Patience, usual) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(max(pause, asked)):
		}
	}
}

// redo starts an upload over while the server is unavailable. Unlike a stream, a file can be read again.
func (c *Client) redo(ctx context.Context, send func() error) error {
	return c.persist(ctx, func(func()) error {
		err := send()
		if refusal, ok := errors.AsType[*events.Error](err); err == nil || ok && refusal.Code == events.Unavailable {
			return err
		}
		return Permanent(err)
	})
}

// pour posts what can be read only once. It is sent again only if it was rate limited before any was read.
func (c *Client) pour(ctx context.Context, path string, r io.Reader) (answer io.ReadCloser, err error) {
	err = c.persist(ctx, func(func()) error {
		body := &tap{source: r}
		answer, err = c.open(ctx, http.MethodPost, path, "", body)
		refusal, refused := errors.AsType[*events.Error](err)
		if _, settled := errors.AsType[permanent](err); err == nil || settled || refused && refusal.Code == events.RateLimited && body.shut() {
			return err
		}
		return Permanent(err)
	})
	return answer, err
}

// tap is a body that can be taken back from the transport, unless that has begun to read it.
type tap struct {
	source io.Reader
	decide sync.Once
	opened bool
}

func (t *tap) Read(p []byte) (int, error) {
	if t.decide.Do(func() { t.opened = true }); !t.opened {
		return 0, io.ErrClosedPipe
	}
	return t.source.Read(p)
}

// shut reports whether the source is untouched, and if so keeps it that way.
func (t *tap) shut() bool {
	t.decide.Do(func() {})
	return !t.opened
}

// watchedReader tells a failure to read from a failure of what does the reading.
type watchedReader struct {
	io.Reader
	failed atomic.Bool
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		w.failed.Store(true)
	}
	return n, err
}

// resumable counts what it passes on, and keeps a failure to write from looking like the server's.
type resumable struct {
	w       io.Writer
	written int64
}

func (r *resumable) Write(p []byte) (int, error) {
	n, err := r.w.Write(p)
	r.written += int64(n)
	if err != nil {
		return n, Permanent(err)
	}
	return n, nil
}
