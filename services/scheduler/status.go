package scheduler

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

// statusGap is the least time between two statuses of a job that only gets on with its work. Each is a synced
// write, and as long as the job's list of steps.
func statusGap(state events.State) time.Duration {
	if state == events.Finishing { // all that is left to wait for is the end
		return time.Second
	}
	return 100 * time.Millisecond
}

// shown is the status that this process last published, or found.
type shown struct {
	// It has its own lock, so that the job goes on while its status is written.
	sync.Mutex
	revision int
	sequence uint64
	state    events.State
	time     time.Time
	// putOff says that a later one is about to be published.
	putOff bool
}

// announce publishes a job's status after an event, or sees to it that it soon is. Should the process die first,
// the job's timer does it.
func (s *scheduler) announce(ctx context.Context, head joblog.Head, event machine.Event) error {
	if !head.Exists() || head.Archived || head.Live() && routine(event) { // an archived status has left the stream for good
		return nil
	}
	last := &s.sentFor(head.Ref).status
	last.Lock()
	defer last.Unlock()
	wait := statusGap(last.state) - time.Since(last.time)
	if last.revision >= head.Revision() || wait <= 0 || !goesOn(head.Job, event, last.state) {
		return s.publishStatus(ctx, head.Job, last)
	}
	if !last.putOff {
		last.putOff = true
		s.chore(ctx, head.Ref, func() error { return s.announceAfter(ctx, head.Ref, wait) })
	}
	return nil
}

// goesOn reports whether an event only took a job from one piece of work to the next, so that nobody waits to hear of it.
func goesOn(j job.Job, event machine.Event, before events.State) bool {
	return event.Report != nil && j.State() == before && j.Wait == nil && !j.Live()
}

func (s *scheduler) announceAfter(ctx context.Context, ref events.Ref, wait time.Duration) error {
	if !bus.Pause(ctx, wait) {
		return ctx.Err()
	}
	last := &s.sentFor(ref).status
	last.Lock()
	defer last.Unlock()
	if last.putOff = false; last.state.Final() {
		return nil
	}
	head, err := s.logs.Load(ctx, ref)
	if err != nil || head.Archived {
		return err
	}
	return s.publishStatus(ctx, head.Job, last)
}

// publishStatus never replaces a status with an older one, whichever scheduler wrote it.
func (s *scheduler) publishStatus(ctx context.Context, j job.Job, known *shown) error {
	for known.revision < j.Revision() {
		data, err := json.Marshal(j.Status())
		if err != nil {
			return bus.Hopeless(err)
		}
		sequence, err := s.bus.Store(ctx, &nats.Msg{Subject: j.StatusSubject(), Data: data}, bus.After(known.sequence))
		if err == nil {
			known.revision, known.sequence, known.state, known.time = j.Revision(), sequence, j.State(), time.Now()
			break
		}
		if !errors.Is(err, bus.ErrConflict) {
			return err
		}
		last, err := s.bus.Last(ctx, bus.Statuses, j.StatusSubject())
		if err != nil {
			return err
		}
		known.revision, known.sequence, known.state = 0, 0, ""
		if last != nil {
			var stored struct{ Revision int }
			_ = json.Unmarshal(last.Data, &stored) // what cannot be read is replaced
			known.revision, known.sequence = stored.Revision, last.Sequence
		}
	}
	return nil
}
