package executor

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/fleet"
)

const (
	renewEvery = time.Second
	// margin makes the executor give its jobs up before the scheduler gives them to another.
	margin = time.Second
	// longestGap between two renewals still shows that NATS was there.
	longestGap = 5 * time.Second
)

var errLapsed = errors.New("the executor's lease lapsed")

// lease is the executor's right to its jobs. A term is one unbroken stretch of it: a job that was taken
// in one term is lost when that ends, even if the lease is later renewed.
type lease struct {
	bus      *bus.Bus
	announce func() fleet.Lease
	// renewed is when the last renewal that got through was sent, and steady when the first of a run of them was.
	renewed, steady time.Time

	mu      sync.Mutex
	current *term
}

type term struct {
	// ctx ends when the term does, though only once this process gets to run. heldUntil does not need it to.
	ctx   context.Context
	timer *time.Timer

	mu    sync.Mutex
	until time.Time
}

// take is the first renewal, without which the executor does not start. NATS may be slow just then, as when it waits for
// its disk or elects a leader.
func (l *lease) take(ctx context.Context) error {
	for deadline := time.Now().Add(bus.Election); ; {
		err := l.renew(ctx)
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}

// keep renews the lease until ctx ends, and then gives it up.
func (l *lease) keep(ctx context.Context) {
	for bus.Pause(ctx, renewEvery) {
		if err := l.renew(ctx); err != nil && ctx.Err() == nil {
			l.bus.Log.Warn().Err(err).Msg("could not renew the lease")
		}
	}
	ended := l.announce()
	ended.Ended = true
	_ = fleet.Renew(context.WithoutCancel(ctx), l.bus, ended) // otherwise it lapses
	fleet.Tell(l.bus, fleet.News{})
}

func (l *lease) renew(ctx context.Context) error {
	announcement, now := l.announce(), time.Now()
	if now.Sub(l.renewed) > longestGap {
		l.steady = now
	}
	announcement.Steady, announcement.Sent = l.steady, now
	if err := fleet.Renew(ctx, l.bus, announcement); err != nil {
		return err
	}
	l.renewed = now
	until := now.Add(announcement.Lasts() - margin)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == nil || !l.current.extend(until) {
		termCtx, end := context.WithCancelCause(context.Background())
		l.current = &term{ctx: termCtx, until: until, timer: time.AfterFunc(time.Until(until), func() { end(errLapsed) })}
		fleet.Tell(l.bus, fleet.News{})
	}
	return nil
}

func (l *lease) term() (*term, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current, l.current != nil && l.current.held()
}

func (t *term) extend(until time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !time.Now().Before(t.until) || !t.timer.Stop() {
		return false
	}
	t.until = until
	t.timer.Reset(time.Until(until))
	return true
}

func (t *term) heldUntil() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.until
}

func (t *term) held() bool { return time.Now().Before(t.heldUntil()) }
