package executor

import (
	"context"
	"errors"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/desk"
)

// serveOpen answers the scheduler and intake about open steps.
func (e *Executor) serveOpen() error {
	return errors.Join(
		bus.Serve(e.bus, work.BriefSubject(e.name), e.brief),
		bus.Serve(e.bus, work.WatchSubject(e.name), func(w work.Watch) work.Seen {
			return atDesk(e, w.Job, (*desk.Desk).Watch, w, work.Seen{Gone: true})
		}),
		bus.Serve(e.bus, work.InputSubject(e.name), func(in work.Input) work.Taken {
			return atDesk(e, in.Job, (*desk.Desk).Give, in, work.Taken{Gone: true})
		}),
		bus.Serve(e.bus, work.SettleSubject(e.name), func(s work.Settle) work.Settled {
			return atDesk(e, s.Job, (*desk.Desk).Settle, s, work.Settled{Gone: true})
		}),
	)
}

func atDesk[Q, A any](e *Executor, job events.Ref, ask func(*desk.Desk, context.Context, Q) A, question Q, gone A) A {
	held := e.assignments(job)
	if len(held) == 0 {
		return gone
	}
	ctx, cancel := context.WithTimeout(context.Background(), work.TailWait)
	defer cancel()
	return ask(held[len(held)-1].desk, ctx, question)
}

func (e *Executor) brief(b work.Brief) struct{} {
	for _, a := range e.assignments(b.Job) {
		a.desk.Hear(b)
	}
	return struct{}{}
}
