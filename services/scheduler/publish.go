package scheduler

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

// sent is what this process knows to be out there for a job. Forgetting it costs a write, and no more.
type sent struct {
	statusRevision int
	statusSequence uint64
	timer          time.Time
	// seated is the epoch of an assignment that has its seat.
	seated int
}

// publish sends all that a job is owed, and its status.
func (s *scheduler) publish(ctx context.Context, j job.Job, event machine.Event) error {
	now := event.Time
	known, _ := s.sent.Get(j.Ref)
	defer func() { s.sent.Add(j.Ref, known) }()

	debt := machine.Owed(j, now)
	if debt.Stop != "" {
		if err := bus.Notify(s.bus, work.StopSubject(debt.Stop), j.Ref); err != nil {
			return err
		}
	}
	if debt.Brief != nil {
		if err := bus.Notify(s.bus, work.BriefSubject(j.Assignment.Executor), debt.Brief); err != nil {
			return err
		}
	}
	if debt.Work != nil {
		// A conflict means that the item is still in the queue.
		if _, err := bus.Publish(ctx, s.bus, debt.Work.Subject(), debt.Work, bus.After(0)); err != nil && !errors.Is(err, bus.ErrConflict) {
			return err
		}
	}
	// A timer that is yet to fire, and soon enough, will set the next one when it does.
	covered := known.timer.After(now) && known.timer.After(time.Now()) && !known.timer.After(debt.Wake)
	if !debt.Wake.IsZero() && !covered {
		if err := s.bus.SetTimer(ctx, j.Ref, debt.Wake); err != nil {
			return err
		}
		known.timer = debt.Wake
	}
	if j.Live() && routine(event) {
		return nil
	}
	return s.publishStatus(ctx, j, &known)
}

// publishStatus never replaces a status with an older one, whichever scheduler wrote it.
func (s *scheduler) publishStatus(ctx context.Context, j job.Job, known *sent) error {
	for known.statusRevision < j.Revision() {
		data, err := json.Marshal(j.Status())
		if err != nil {
			return bus.Hopeless(err)
		}
		sequence, err := s.bus.Store(ctx, &nats.Msg{Subject: j.StatusSubject(), Data: data}, bus.After(known.statusSequence))
		if err == nil {
			known.statusRevision, known.statusSequence = j.Revision(), sequence
			break
		}
		if !errors.Is(err, bus.ErrConflict) {
			return err
		}
		last, err := s.bus.Last(ctx, bus.Statuses, j.StatusSubject())
		if err != nil {
			return err
		}
		known.statusRevision, known.statusSequence = 0, 0
		if last != nil {
			var stored struct{ Revision int }
			_ = json.Unmarshal(last.Data, &stored) // what cannot be read is replaced
			known.statusRevision, known.statusSequence = stored.Revision, last.Sequence
		}
	}
	return nil
}
