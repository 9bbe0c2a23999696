package shell

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/triplane-run/triplane/services/executor/guest"
)

// lease is the executor's lease as the machine has it. The executor ends the commands as soon as its own is over.
// The machine waits for grace beyond that, so that a spell in which it cannot be reached costs no job.
type lease struct {
	heldUntil func() time.Time
	grace     time.Duration
	// The machine had been up for at least uptime ticks at epoch. A renewal is a time on that clock, so one that is
	// held up on its way gives no more than it should.
	epoch  time.Time
	uptime int64
	// sent is the last deadline that is known to have got there.
	sent time.Time
	over atomic.Bool
}

// ticks converts to the unit of the machine's uptime.
func ticks(d time.Duration) int64 { return int64(d / (10 * time.Millisecond)) }

func (l *lease) deadline() time.Time { return l.heldUntil().Add(l.grace) }

// ended stays true once it has been.
func (l *lease) ended() bool {
	if !time.Now().Before(l.heldUntil()) {
		l.over.Store(true)
	}
	return l.over.Load()
}

func (b *Box) keepLease() {
	held, lapse := context.WithCancel(b.life)
	defer lapse()
	b.working.Go(func() { b.renew(held) })
	for !b.lease.ended() {
		if !pause(b.life) {
			return
		}
	}
	lapse()
	if err := b.do(b.life, "expire"); err != nil {
		b.end(fmt.Errorf("%w, and its commands could not be killed: %w", guest.ErrLeaseEnded, err))
	}
}

// renew spends a request only when a third of the machine's time has gone.
func (b *Box) renew(ctx context.Context) {
	for l := &b.lease; pause(ctx); {
		deadline := l.deadline()
		if time.Until(l.sent) > time.Until(deadline)/3*2 {
			continue
		}
		// A request that hangs must leave time for another.
		trying, cancel := context.WithTimeout(ctx, max(time.Until(deadline)/4, time.Second))
		if b.do(trying, "renew", fmt.Sprint(l.uptime+ticks(deadline.Sub(l.epoch)))) == nil {
			l.sent = deadline
		}
		cancel()
	}
}

func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(200 * time.Millisecond):
		return true
	}
}
