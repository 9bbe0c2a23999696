package scheduler

import (
	"context"
	"errors"
	"hash/maphash"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

// sent is what this process knows to be out there for a job. Forgetting it costs a write, and no more.
type sent struct {
	status shown
	timer  time.Time
	// handed is the turn that a worker has from this process, and that is in no queue.
	handed int
	// seated is the epoch of an assignment that has its seat.
	seated int
}

// lock has this process do one thing at a time for a job.
func (s *scheduler) lock(ref events.Ref) (_ *sent, unlock func()) {
	lock := &s.locks[maphash.Comparable(s.seed, ref)%uint64(len(s.locks))]
	lock.Lock()
	return s.sentFor(ref), lock.Unlock
}

func (s *scheduler) sentFor(ref events.Ref) *sent {
	known, ok := s.sent.Get(ref)
	if !ok {
		known = &sent{}
		if other, ok, _ := s.sent.PeekOrAdd(ref, known); ok {
			return other
		}
	}
	return known
}

// publish sends all that a job is owed. A turn is fresh if the event that is being handled began it.
func (s *scheduler) publish(ctx context.Context, head joblog.Head, known *sent, now time.Time, fresh bool) error {
	debt := machine.Owed(head.Job, now)
	if debt.Stop != "" {
		if err := bus.Notify(s.bus, work.StopSubject(debt.Stop), head.Ref); err != nil {
			return err
		}
	}
	if debt.Brief != nil {
		if err := bus.Notify(s.bus, work.BriefSubject(head.Assignment.Executor), debt.Brief); err != nil {
			return err
		}
	}
	switch item := debt.Work; {
	case item == nil || item.Turn == known.handed:
	case fresh && bus.WorkQueue(item.Phase).Direct:
		known.handed = item.Turn
		s.chore(ctx, head.Ref, func() error { return s.handOver(ctx, head, *item) })
	default:
		if err := s.enqueue(ctx, *item); err != nil {
			return err
		}
	}
	return s.wakeBy(ctx, head.Ref, known, now, debt.Wake)
}

// wakeBy sees to it that a timer fires after one time and by another, unless that is zero.
func (s *scheduler) wakeBy(ctx context.Context, ref events.Ref, known *sent, after, by time.Time) error {
	// A timer that is yet to fire, and soon enough, will set the next one when it does.
	if by.IsZero() || known.timer.After(after) && known.timer.After(time.Now()) && !known.timer.After(by) {
		return nil
	}
	err := s.bus.SetTimer(ctx, ref, by)
	if err == nil {
		known.timer = by
	}
	return err
}

func (s *scheduler) enqueue(ctx context.Context, item work.Item) error {
	_, err := bus.Publish(ctx, s.bus, item.Subject(), item, bus.After(0))
	if errors.Is(err, bus.ErrConflict) { // the item is still in the queue
		return nil
	}
	return err
}

// handOver has a worker do a turn at once, and takes its report. Whatever fails goes to the queues, even as the
// process stops.
func (s *scheduler) handOver(ctx context.Context, head joblog.Head, item work.Item) error {
	defer func() {
		known, unlock := s.lock(head.Ref)
		defer unlock()
		if known.handed == item.Turn {
			known.handed = 0
		}
	}()
	report, handled := s.logs.Hand(ctx, head, item)
	if !handled {
		return s.enqueue(context.WithoutCancel(ctx), item)
	}
	if report == nil {
		return nil
	}
	_, err := s.handleAndAnnounce(ctx, head.Ref, machine.Event{Report: report})
	if err != nil {
		_, err = bus.Publish(context.WithoutCancel(ctx), s.bus, bus.ReportSubject(item.Job), report)
	}
	return err
}

// chore does something for a job that no sender waits for, and that its timer makes up for if it fails.
func (s *scheduler) chore(ctx context.Context, ref events.Ref, do func() error) {
	s.chores.Go(func() {
		if err := bus.Safely(do); err != nil && ctx.Err() == nil {
			s.bus.Log.Warn().Err(err).Str("job", ref.ID).Msg("will try again when the job's timer fires")
		}
	})
}
