package executor

import (
	"context"
	"errors"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
)

var errShutdown = errors.New("its executor shut down")

// shift is the three moments of a shutdown, in order.
type shift struct {
	taking, working, reporting context.Context
	// leave starts the shutdown, and end cuts short what is left of it.
	leave, end func()
}

func newShift(drain time.Duration) (s shift) {
	const lastWords = 10 * time.Second // for reports, if the scheduler is there to take them
	var stopWorking, stopReporting func()
	s.taking, s.leave = context.WithCancel(context.Background())
	s.working, stopWorking = outlast(s.taking, drain)
	s.reporting, stopReporting = outlast(s.working, lastWords)
	s.end = func() { stopWorking(); stopReporting() }
	return s
}

// outlast returns a context that ends a while after parent.
func outlast(parent context.Context, by time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	context.AfterFunc(parent, func() {
		bus.Pause(ctx, by)
		cancel(errShutdown)
	})
	return ctx, func() { cancel(errShutdown) }
}
