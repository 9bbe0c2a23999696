package guest

import (
	"context"
	"sync"
	"time"
)

// lease is the agent's copy of the executor's lease. Its zero value has ended.
type lease struct {
	mu    sync.Mutex
	until time.Time
	timer *time.Timer // runs while a command does
	alarm *time.Timer // always runs in an open box
}

func (l *lease) set(left time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.until = time.Now().Add(left)
	if l.timer != nil {
		l.timer.Reset(left)
	}
	if l.alarm != nil {
		l.alarm.Reset(left)
	}
}

func (l *lease) ended() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Until(l.until) <= 0
}

// bound returns a context that ends with the lease, with the cause ErrLeaseEnded.
func (l *lease) bound(parent context.Context) (ctx context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(parent)
	l.mu.Lock()
	defer l.mu.Unlock()
	left := time.Until(l.until)
	if left <= 0 {
		cancel(ErrLeaseEnded)
	}
	l.timer = time.AfterFunc(left, func() { cancel(ErrLeaseEnded) })
	return ctx, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.timer.Stop()
		l.timer = nil
		cancel(nil)
	}
}
