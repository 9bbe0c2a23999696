package executor

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/internal/scrub"
	"github.com/triplane-run/triplane/internal/telemetry"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/desk"
	"github.com/triplane-run/triplane/services/executor/gateway"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/spool"
	"github.com/triplane-run/triplane/services/executor/workspace"
)

// assignment is the executor's hold on one job. It does one task at a time, and starts the next only when
// the scheduler has logged the last, so a cancellation is seen before each new effect.
type assignment struct {
	*Executor
	// Driver makes all its boxes.
	Driver sandbox.Driver
	term   *term
	// ctx ends when the work is no longer wanted, and its cause says why.
	ctx    context.Context
	cancel context.CancelCauseFunc
	done   chan struct{}
	// claimed is closed once there is a verdict on the claim, and taken says which.
	claimed chan struct{}
	taken   bool

	job events.Ref
	// turn is the one that was claimed.
	turn       int
	submission *events.Submission
	terms      contract.ExecutionPlane
	resources  contract.Resources
	files      blob.Bucket
	layers     blob.Bucket
	streams    *streams
	desk       *desk.Desk
	// unread says why some of the grants could not be had. The first task reports it.
	unread   error
	grants   []gateway.Grant
	redactor *redact.Redactor

	base *workspace.Base
	// part is all of the base that a cacheable setup sees.
	part layer.Layer
	box  *box
	// lastSession is that of the newest box, which may be gone. The next box carries on from it.
	lastSession *gateway.Session
	retiring    sync.WaitGroup
	// unremoved counts the boxes that are being removed, or could not be.
	unremoved atomic.Int32
}

func newAssignment(e *Executor, driver sandbox.Driver, t *term, item work.Item) *assignment {
	a := &assignment{
		Executor: e, Driver: driver, term: t, done: make(chan struct{}), claimed: make(chan struct{}), desk: desk.New(),
		job: item.Job, turn: item.Turn, submission: item.Submission, terms: item.Submission.Job.Contract.Execution,
		files: e.Stores.Job(item.Job, item.Submission.Stores), layers: e.Stores.Checkpoints(item.Job, item.Submission.Stores),
	}
	a.streams = &streams{dir: e.Dir, limit: a.terms.Limits.LogSize, spools: map[streamKey]*spool.Spool{}}
	a.ctx, a.cancel = context.WithCancelCause(e.shift.working)
	forget := context.AfterFunc(t.ctx, func() { a.cancel(errLapsed) })
	context.AfterFunc(a.ctx, func() { forget() })
	return a
}

func (a *assignment) close() {
	a.cancel(errStopped)
	a.destroyBox()
	a.streams.close()
	a.desk.Close()
	switch {
	case a.base == nil:
	case a.keepsBase():
		a.base.Release()
	default:
		a.base.Discard()
	}
	close(a.done)
}

// serve claims the job, and follows orders until there are none.
func (a *assignment) serve() error {
	decided := sync.OnceFunc(func() { close(a.claimed) })
	defer decided()
	claim := a.claim()
	a.unread = a.readSecrets()
	if len(a.grants) > 0 {
		claim.Redacted = scrub.Spec(a.submission.Job, a.redactor)
	}

	order, err := a.report(work.Report{Turn: a.turn, Claim: claim})
	a.taken = order != nil
	decided()
	for order != nil {
		task, last := order.Assignment.Task, order
		progress := a.perform(order)
		order, err = a.report(work.Report{Turn: order.Turn, Progress: progress})
		order = order.After(last)
		a.offerSetup(progress.Run)
		a.streams.discard(task.Name, task.Try)
	}
	return err
}

func (a *assignment) report(r work.Report) (*work.Order, error) {
	verdict, err := bus.Ask(a.shift.reporting, a.bus, bus.ProgressSubject(a.job), r)
	return verdict.Order, err
}

func (a *assignment) perform(order *work.Order) *work.Progress {
	if order.Assignment.Stop {
		a.cancel(errStopped)
	}
	p := &work.Progress{Executor: a.name, Layers: order.Lasting()}
	err := a.unread
	end := telemetry.Span("executor", strings.TrimSpace(string(order.Assignment.Task.Kind)+" "+order.Assignment.Task.Name), a.job)
	switch refusal := a.unenforceable(); {
	case err != nil || a.stopped():
	case refusal != nil:
		err = refusal
	case order.Brief != nil:
		p.Run, err = a.sit(order)
	case a.cacheable(order):
		p.Run, err = a.runOrReuse(order)
	case order.Assignment.Task.Kind == events.TaskRun:
		p.Run, err = a.run(order)
	case order.Assignment.Task.Kind == events.TaskCollect:
		p.Result, err = a.collect(order)
	}
	p.Failure, p.Fault = a.blame(err)
	end(p.Trouble())
	if a.base != nil {
		p.Base = &events.Base{Commit: a.base.Commit, Tree: a.base.Tree}
	}

	// A desk serves one sandbox, so a step that is to go on in another is handed back.
	resumes := p.Run != nil && p.Run.Stopped != ""
	p.Leaving = a.shift.taking.Err() != nil || a.stopped() || resumes
	if p.Leaving || err != nil || p.Fault != nil || p.Run == nil {
		a.destroyBox()
	}
	p.Clear = a.box == nil && a.unremoved.Load() == 0
	return p
}

func (a *assignment) stopped() bool { return a.ctx.Err() != nil }

// blame tells what the job did wrong, which trying again would not mend, from what the platform did.
func (a *assignment) blame(err error) (failure, fault *events.Failure) {
	if !a.term.held() {
		return nil, &events.Failure{Reason: events.ReasonExecutorLost, Message: errLapsed.Error()}
	}
	if f, ok := errors.AsType[*events.Failure](err); ok {
		return &events.Failure{Reason: f.Reason, Message: a.redactor.String(f.Message)}, nil
	}
	if f, ok := errors.AsType[*workspace.Failure](err); ok {
		return &events.Failure{Reason: events.Reason(f.Reason), Message: a.redactor.String(f.Message)}, nil
	}
	if err == nil || a.stopped() && !errors.Is(err, errUnsaved) {
		return nil, nil
	}
	a.bus.Log.Error().Err(err).Str("job", a.job.ID).Msg("attempt failed")
	return nil, &events.Failure{Reason: events.ReasonPlatformFault, Message: a.redactor.String(err.Error())}
}
