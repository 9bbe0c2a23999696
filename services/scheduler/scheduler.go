// Package scheduler moves jobs along. It is the only writer of job logs, and any number may run.
package scheduler

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"runtime/debug"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/internal/telemetry"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/action"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

const slots = 16

type scheduler struct {
	bus  *bus.Bus
	logs *joblog.Log
	// sent and locks only save work. The conditional appends are what keeps schedulers from clashing.
	sent  *lru.Cache[events.Ref, sent]
	locks [64]sync.Mutex
	seed  maphash.Seed
}

// Run serves until ctx ends.
func Run(ctx context.Context, b *bus.Bus, c *config.Config, files *stores.Set) error {
	recent, err := lru.New[events.Ref, sent](4096)
	if err != nil {
		return err
	}
	s := &scheduler{bus: b, logs: joblog.New(b, files), sent: recent, seed: maphash.MakeSeed()}
	group, ctx := errgroup.WithContext(ctx)
	for queue, read := range map[bus.Queue]reader{
		{Stream: bus.Inbox, Name: "scheduler"}:   readRequest,
		{Stream: bus.Reports, Name: "scheduler"}: readReport,
		bus.DueTimers:                            readTimer,
	} {
		group.Go(func() error { return b.Consume(ctx, queue, slots, s.handler(read)) })
	}
	actor := &action.Actor{
		Config: c, Stores: files,
		Load: func(ctx context.Context, ref events.Ref) (job.Job, error) {
			head, err := s.logs.Load(ctx, ref)
			return head.Job, err
		},
		Ask: func(ctx context.Context, ref events.Ref, r work.Report) (work.Verdict, error) {
			return bus.Ask(ctx, b, bus.ReportSubject(ref), r)
		},
	}
	group.Go(func() error { return s.logs.Work(ctx, events.PhaseAct, slots, actor.Act) })
	group.Go(func() error { return lendBlobs(ctx, b, s.logs, files) })
	return group.Wait()
}

// A reader makes an event of a message. If it fails, it may still give an event that shows the failure.
type reader func(data []byte) (machine.Event, error)

func readRequest(data []byte) (machine.Event, error) {
	request, err := events.Decode[events.Request](data)
	if err == nil && request.Submit != nil && request.Submit.Job.Contract == nil {
		err = errors.New("the submission has no contract")
	}
	if err != nil {
		return machine.Event{}, err
	}
	return machine.Event{Request: &request}, nil
}

func readReport(data []byte) (machine.Event, error) {
	report, err := events.Decode[work.Report](data)
	if err != nil {
		return machine.Event{Unreadable: err.Error()}, err
	}
	return machine.Event{Report: &report}, nil
}

func readTimer(data []byte) (machine.Event, error) {
	// The event is no earlier than the timer, so a clock that lags the server's still moves the job on.
	at, err := events.Decode[time.Time](data)
	return machine.Event{Time: at, Tick: &machine.Tick{}}, err
}

func (s *scheduler) handler(read reader) bus.Handler {
	return func(ctx context.Context, m bus.Message) error {
		ref, ok := bus.JobOf(m.Subject)
		if !ok {
			return bus.Hopeless(errors.New("the subject names no job"))
		}
		event, unreadable := read(m.Data)
		verdict, err := s.handle(ctx, ref, event)
		if errors.Is(err, errUndecidable) {
			unreadable = err
			verdict, err = s.handle(ctx, ref, machine.Event{Unreadable: errUndecidable.Error()})
		}
		if err != nil {
			return err
		}
		if unreadable != nil {
			verdict.Refusal = events.Refuse(events.Invalid, "the scheduler could not handle the message, which is now a dead letter")
			return bus.Hopeless(errors.Join(unreadable, s.bus.Answer(m, verdict)))
		}
		return s.bus.Answer(m, verdict)
	}
}

// handle stores first and publishes second. Its caller acknowledges last.
func (s *scheduler) handle(ctx context.Context, ref events.Ref, event machine.Event) (work.Verdict, error) {
	lock := &s.locks[maphash.Comparable(s.seed, ref)%uint64(len(s.locks))]
	lock.Lock()
	defer lock.Unlock()

	if now := time.Now(); now.After(event.Time) {
		event.Time = now.Round(0) // without its monotonic reading, as it will be read back
	}
	for {
		j, verdict, err := s.decide(ctx, ref, event)
		switch {
		case errors.Is(err, bus.ErrConflict):
		case err != nil || !j.Exists():
			return verdict, err
		default:
			return verdict, s.publish(ctx, j, event.Time)
		}
	}
}

func (s *scheduler) decide(ctx context.Context, ref events.Ref, event machine.Event) (job.Job, work.Verdict, error) {
	head, err := s.logs.Load(ctx, ref)
	if err != nil {
		return job.Job{}, work.Verdict{}, err
	}
	if event.Tick != nil && head.Assignment != nil {
		if event.Tick.LeaseUntil, err = fleet.HeldUntil(ctx, s.bus, head.Assignment.Executor); err != nil {
			return job.Job{}, work.Verdict{}, fmt.Errorf("read a lease: %w", err)
		}
	}
	entry, verdict, err := decideSafely(head.Job, event)
	if entry != nil {
		if head, err = s.logs.Append(ctx, head, entry); err == nil {
			telemetry.Logged(head.Job)
			s.bus.Log.Debug().Str("job", ref.ID).Int("revision", entry.Revision).Msg(entry.Type)
		}
	}
	return head.Job, verdict, err
}

var errUndecidable = errors.New("the scheduler could not make sense of it")

// decideSafely lets a fault in the core end one job visibly, where a bare dead letter would leave it standing.
func decideSafely(j job.Job, event machine.Event) (entry *events.Entry, verdict work.Verdict, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v\n%s", errUndecidable, cause, debug.Stack())
		}
	}()
	entry, verdict = machine.Decide(j, event)
	return entry, verdict, nil
}
