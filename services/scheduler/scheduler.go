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
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/internal/telemetry"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/action"
	"github.com/triplane-run/triplane/services/scheduler/dispatch"
	"github.com/triplane-run/triplane/services/scheduler/keeper"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

const slots = 16

type scheduler struct {
	bus        *bus.Bus
	config     *config.Config
	dispatcher *dispatch.Dispatcher
	logs       *joblog.Log
	// sent and locks only save work. The conditional appends are what keeps schedulers from clashing.
	sent  *lru.Cache[events.Ref, *sent]
	locks [1024]sync.Mutex
	seed  maphash.Seed
	// chores go on after the event that began them is answered.
	chores sync.WaitGroup
}

func newScheduler(b *bus.Bus, c *config.Config, files *stores.Set) *scheduler {
	recent, _ := lru.New[events.Ref, *sent](4096) // fails only for a size below 1
	s := &scheduler{bus: b, config: c, logs: joblog.New(b, files), sent: recent, seed: maphash.MakeSeed()}
	s.dispatcher = dispatch.New(b, c, s)
	return s
}

// Run serves until ctx ends.
func Run(ctx context.Context, b *bus.Bus, c *config.Config, files *stores.Set) error {
	s := newScheduler(b, c, files)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.dispatcher.Run(ctx) })
	for queue, read := range map[bus.Queue]reader{
		bus.RequestQueue: readRequest,
		bus.ReportQueue:  readReport,
		bus.DueTimers:    readTimer,
	} {
		group.Go(func() error { return b.Consume(ctx, queue, slots, s.handler(read)) })
	}
	actor := &action.Actor{
		Config: c, Stores: files,
		Load: s.Load,
		Ask: func(ctx context.Context, ref events.Ref, r work.Report) (work.Verdict, error) {
			return bus.Ask(ctx, b, bus.ReportSubject(ref), r)
		},
	}
	group.Go(func() error { return s.logs.Work(ctx, events.PhaseAct, slots, actor.Act) })
	keep := &keeper.Keeper{Bus: b, Config: c, Stores: files, Load: s.Load}
	group.Go(func() error { return s.logs.Work(ctx, events.PhaseAcquire, slots, keep.Acquire) })
	group.Go(func() error { return s.logs.Work(ctx, events.PhaseSave, slots, keep.Save) })
	group.Go(func() error { return serveSetups(ctx, b, s.logs, files) })
	group.Go(func() error { return lendBlobs(ctx, b, s.logs, files) })
	group.Go(func() error { return s.takeCommands(ctx) })
	defer s.chores.Wait()
	return group.Wait()
}

// A reader makes an event of a message. If it fails, it may still give an event that shows the failure.
type reader func(bus.Message) (machine.Event, error)

func readRequest(m bus.Message) (machine.Event, error) {
	request, err := events.Decode[events.Request](m.Data)
	if err == nil && request.Submit != nil && request.Submit.Job.Contract == nil {
		err = errors.New("the submission has no contract")
	}
	if err != nil {
		return machine.Event{}, err
	}
	return machine.Event{Request: &request}, nil
}

func readReport(m bus.Message) (machine.Event, error) {
	report, err := events.Decode[work.Report](m.Data)
	if err == nil && bus.FromExecutor(m.Subject) && report != (work.Report{Turn: report.Turn, Claim: report.Claim, Progress: report.Progress, Activity: report.Activity}) {
		err = errors.New("an executor reported on the work of another service")
	}
	if err != nil {
		return machine.Event{Unreadable: err.Error()}, err
	}
	return machine.Event{Report: &report}, nil
}

func readTimer(m bus.Message) (machine.Event, error) {
	// The event is no earlier than the timer, so a clock that lags the server's still moves the job on.
	at, err := events.Decode[time.Time](m.Data)
	return machine.Event{Time: at, Tick: &machine.Tick{}}, err
}

func (s *scheduler) handler(read reader) bus.Handler {
	return func(ctx context.Context, m bus.Message) error {
		ref, ok := bus.JobOf(m.Subject)
		if !ok {
			return bus.Hopeless(errors.New("the subject names no job"))
		}
		event, unreadable := read(m)
		// A newer release's message is no fault of its job, and is left to a scheduler of that release.
		if errors.Is(unreadable, events.ErrNewer) || event.Tick != nil && s.ended(ref, event.Time) {
			return unreadable
		}
		head, verdict, err := s.handle(ctx, ref, event)
		if errors.Is(err, errUndecidable) {
			unreadable, event = err, machine.Event{Unreadable: errUndecidable.Error()}
			head, verdict, err = s.handle(ctx, ref, event)
		}
		switch {
		case err != nil:
			return err
		case event.Report != nil: // a worker need not wait for the status
			return errors.Join(bus.Answer(s.bus, m, verdict), s.announce(ctx, head, event))
		}
		if err := s.announce(ctx, head, event); err != nil {
			return err
		}
		if unreadable != nil {
			verdict.Refusal = events.Refuse(events.Invalid, "the scheduler could not handle the message, which is now a dead letter")
			return bus.Hopeless(errors.Join(unreadable, bus.Answer(s.bus, m, verdict)))
		}
		return s.answer(m, head, event, verdict)
	}
}

// answer gives a submission its job's log too, if that fits in a message.
func (s *scheduler) answer(m bus.Message, head joblog.Head, event machine.Event, verdict work.Verdict) error {
	if event.Request != nil && event.Request.Submit != nil && verdict.Refusal == nil {
		if err := bus.Answer(s.bus, m, work.Verdict{Log: head.Copy()}); !errors.Is(err, nats.ErrMaxPayload) {
			return err
		}
	}
	return bus.Answer(s.bus, m, verdict)
}

// ended reports whether this process set a timer, and has since published its job's final status.
func (s *scheduler) ended(ref events.Ref, timer time.Time) bool {
	known, unlock := s.lock(ref)
	defer unlock()
	known.status.Lock()
	defer known.status.Unlock()
	return known.status.state.Final() && known.timer.Equal(timer)
}

// handleAndAnnounce is for a caller with nothing to do between the two.
func (s *scheduler) handleAndAnnounce(ctx context.Context, ref events.Ref, event machine.Event) (work.Verdict, error) {
	head, verdict, err := s.handle(ctx, ref, event)
	if err == nil {
		err = s.announce(ctx, head, event)
	}
	return verdict, err
}

// handle stores first and publishes second. Its caller announces the job, and acknowledges last.
func (s *scheduler) handle(ctx context.Context, ref events.Ref, event machine.Event) (joblog.Head, work.Verdict, error) {
	known, unlock := s.lock(ref)
	defer unlock()
	if now := time.Now(); now.After(event.Time) {
		event.Time = now.Round(0) // without its monotonic reading, as it will be read back
	}
	before, after, verdict, err := s.record(ctx, ref, known, event)
	moved := after.Revision() > before.Revision()
	if err != nil || !after.Exists() || after.Archived || event.Survey != nil && !moved { // a survey takes the place of no message and no timer
		return after, verdict, err
	}
	return after, verdict, s.publish(ctx, after, known, event.Time, after.Turn > before.Revision())
}

// record gets an event into the log, however many others write to it.
func (s *scheduler) record(ctx context.Context, ref events.Ref, known *sent, event machine.Event) (before, after joblog.Head, verdict work.Verdict, err error) {
	// A report mostly follows this process's own last entry, and then the append proves that there was no other.
	if before, ok := s.logs.Recall(ref); ok && event.Report != nil && !s.needsLatest(before.Job, event) {
		if after, verdict, err := s.decide(ctx, before, known, event); err == nil && after.Revision() > before.Revision() {
			return before, s.rouse(ctx, after, known, event.Time), verdict, nil
		}
	}
	for {
		before, err = s.logs.Load(ctx, ref)
		after = before
		if err == nil && needsSurvey(after.Job, event) {
			after, _, err = s.decide(ctx, after, known, machine.Event{Time: event.Time, Survey: &machine.Survey{Turn: after.Turn}})
		}
		if err == nil {
			after, verdict, err = s.decide(ctx, after, known, event)
		}
		if err == nil {
			after = s.rouse(ctx, after, known, event.Time)
		}
		if !errors.Is(err, bus.ErrConflict) {
			return before, after, verdict, err
		}
	}
}

// rouse ends each sleep that is over already, for which a timer would be slow. What it fails to log is left to one.
func (s *scheduler) rouse(ctx context.Context, head joblog.Head, known *sent, now time.Time) joblog.Head {
	for machine.Slept(head.Job, now) {
		after, _, err := s.decide(ctx, head, known, machine.Event{Time: now, Tick: &machine.Tick{}})
		if err != nil {
			break
		}
		head = after
	}
	return head
}

// decide logs what an event adds to a job, and returns the job after it.
func (s *scheduler) decide(ctx context.Context, head joblog.Head, known *sent, event machine.Event) (joblog.Head, work.Verdict, error) {
	event, err := s.observe(ctx, head.Job, known, event)
	if err != nil {
		return head, work.Verdict{}, err
	}
	entry, verdict, err := decideSafely(head.Job, event)
	if entry == nil {
		return head, verdict, err
	}
	// A request or a report may be in no queue. If this process dies after the append, only a timer takes its place.
	if event.Request != nil || event.Report != nil {
		after, by := machine.Soon(head.Job, event.Time)
		if err := s.wakeBy(ctx, head.Ref, known, after, by); err != nil {
			return head, work.Verdict{}, err
		}
	}
	if entry.Attempt != nil {
		if seated, err := s.takeSeat(ctx, head.Job); !seated {
			return head, work.Verdict{}, err
		}
	}
	after, err := s.logs.Append(ctx, head, entry)
	if err != nil {
		return head, work.Verdict{}, err
	}
	telemetry.Logged(after.Job)
	s.bus.Log.Debug().Str("job", after.ID).Int("revision", entry.Revision).Msg(entry.Type)
	s.vacate(ctx, head.Job, after.Job)
	return after, verdict, nil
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
