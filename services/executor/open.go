package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/spool"
)

// sitting is one sandbox of an open step, from its start until it is stopped or closed.
type sitting struct {
	*assignment
	order *work.Order
	run   *events.Run
	log   *networkLog
	// commands ends to kill them all, and its cause is what their ends then say. Nothing else ends it.
	commands context.Context
	kill     context.CancelCauseFunc
	running  sync.WaitGroup
	// broken ends, with the cause, when the sandbox cannot go on.
	broken context.Context
	fail   context.CancelCauseFunc

	// mu guards run's usage, and the changes that the gateway has.
	mu      sync.Mutex
	changes []events.NetworkChange
	// spell is commands, until a remote box's network is narrowed. That ends it, and begins another.
	spell    context.Context
	endSpell context.CancelCauseFunc

	// heard and own are as in the log. Only the one who reports uses them.
	heard int
	own   []events.Blob
}

// sit serves an open step. It returns no Run only if it started nothing.
func (a *assignment) sit(order *work.Order) (*events.Run, error) {
	a.destroyBox() // an earlier step's is not open
	if err := a.openBox(order); err != nil {
		return nil, err
	}
	defer a.desk.Close()
	defer a.destroyBox()
	s := &sitting{
		assignment: a, order: order, heard: order.Brief.Opening.Heard, own: order.Steps[len(order.Steps)-order.Own:],
		run: newRun(order),
	}
	s.run.Stdout.Blob, s.run.Stderr.Blob = blob.Empty, blob.Empty // each command has its own
	s.log = a.newNetworkLog(s.run)
	s.commands, s.kill = context.WithCancelCause(context.Background())
	s.spell, s.endSpell = context.WithCancelCause(s.commands)
	s.broken, s.fail = context.WithCancelCause(context.Background())
	defer s.fail(nil)
	a.desk.Hear(*order.Brief)
	a.desk.Touch()

	s.serve()
	if s.broken.Err() == nil && !s.abandoned() {
		s.check(s.hearLast())
	}
	if s.term.held() {
		s.check(s.send(a.desk.Batch(s.broken.Err() == nil && !s.abandoned())))
	}
	return s.conclude()
}

// check breaks the sitting off at the first error.
func (s *sitting) check(err error) {
	if err != nil {
		s.fail(err)
	}
}

// abandoned reports whether nothing will ever start from the sandbox's files, or may.
func (s *sitting) abandoned() bool {
	return errors.Is(context.Cause(s.ctx), errStopped) || !s.term.held()
}

// serve takes commands until there is a reason to stop, and returns once every process is dead.
func (s *sitting) serve() {
	taking, stopTaking := context.WithCancel(context.Background())
	var working sync.WaitGroup
	working.Go(func() { s.check(safely(func() error { return s.work(taking) })) })
	why := s.supervise()
	stopTaking()
	s.kill(why)
	working.Wait()
	s.running.Wait()

	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	s.check(s.box.KillAll(ctx))
	s.check(s.offline())
	s.run.Stopped = why.Reason
}

// work resumes the sandbox, and then starts commands in their order and reports their ends.
func (s *sitting) work(taking context.Context) error {
	if err := s.resume(); err != nil || taking.Err() != nil {
		return err
	}
	if err := s.online(s.order.Step, s.run.Try); err != nil {
		return err
	}
	s.running.Go(func() { s.check(safely(func() error { return s.reportAll(taking) })) })
	output := func() *spool.Spool { return spool.New(s.Dir, s.terms.Limits.LogSize) }
	for c := s.desk.Take(taking, output); c != nil; c = s.desk.Take(taking, output) {
		s.start(c)
	}
	return nil
}

// supervise keeps the network as the briefs have it, and returns why the sandbox is to stop.
func (s *sitting) supervise() *events.Failure {
	idleTimeout := s.submission.Job.SandboxTerms().IdleTimeout
	expired, leaving := time.After(time.Until(s.box.expires)), s.shift.taking.Done()
	for {
		state := s.desk.State()
		s.narrow(state.Brief)
		var idle <-chan time.Time
		switch left := time.Until(state.Active.Add(time.Duration(idleTimeout))); {
		case state.Brief.Opening.Expired:
			return failure(events.ReasonMaxLifetime, "the sandbox's max_lifetime was up")
		case state.Brief.Opening.Closed:
			return failure(events.ReasonStopped, "the job was closed")
		case state.Brief.Opening.Stopping:
			return failure(events.ReasonStopped, "the sandbox was stopped")
		case leaving == nil && !state.Running:
			return failure(events.ReasonDrained, "the sandbox was stopped: %v", errShutdown)
		case idleTimeout == 0 || state.Busy:
		case left <= 0 && s.desk.HoldIfIdle(state.Active):
			return failure(events.ReasonIdleTimeout, "the sandbox was stopped after %s with no activity", idleTimeout)
		default:
			idle = time.After(left)
		}
		select {
		case <-state.Changed:
		case <-idle:
		case <-leaving:
			leaving = nil
			s.desk.Hold()
		case <-expired:
			return failure(events.ReasonSandboxTimeout, "the sandbox's %s were up", contract.Duration(s.life()))
		case <-s.broken.Done():
			return failure(events.ReasonPlatformFault, "the sandbox could not go on: %s", s.redactor.String(context.Cause(s.broken).Error()))
		case <-s.ctx.Done():
			return s.interruption()
		}
	}
}

func (s *sitting) interruption() *events.Failure {
	reason := events.ReasonDrained
	if s.abandoned() {
		reason = events.ReasonStopped
	}
	return failure(reason, "the sandbox was stopped: %v", context.Cause(s.ctx))
}

// hearLast reads the outbox. What is wrong with the output counts only if it is the step's last word.
func (s *sitting) hearLast() error {
	err := s.hear(s.shift.reporting, s.run)
	if !s.desk.State().Brief.Opening.Closed {
		s.run.Failure = nil
	}
	return err
}

// conclude returns the try. An error that is not the job's own doing rolls back what is not saved.
func (s *sitting) conclude() (_ *events.Run, err error) {
	run := s.run
	run.Remote = s.box.origin()
	run.Usage.ElapsedMS = time.Since(run.Started).Milliseconds()
	run.Network, err = s.files.PutBytes(s.log.close())
	cause := context.Cause(s.broken)
	switch own, isOwn := errors.AsType[*events.Failure](cause); {
	case s.abandoned():
		run.Stopped, run.Failure = "", failure(events.ReasonStopped, "%s was stopped: %v", run.Name, context.Cause(s.ctx))
		return run, nil
	case isOwn:
		run.Stopped, run.Failure = "", own
		return run, nil
	case cause != nil || err != nil:
		run.Stopped = ""
		return run, fmt.Errorf("%w: %w", errUnsaved, cmp.Or(cause, err))
	case s.desk.State().Brief.Opening.Closed:
		run.Stopped = ""
	}
	return run, nil
}

// errUnsaved is a fault even in an assignment that was stopped, since a stop promises that nothing is lost.
var errUnsaved = errors.New("the open sandbox is lost")
