// Package action makes a job's writes to other systems. Each write is logged before it is made, made only
// by the handler whose intent was logged, and reconciled before it is tried again.
package action

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

const (
	defaultTimeout = 30 * time.Second
	// prepareTimeout allows for fetching the base of a large repository.
	prepareTimeout = 15 * time.Minute
	// margin is between the end of a try and the first moment that another handler may ask about it.
	margin = 2 * time.Second
)

// Actor handles the turns of jobs that have an action in hand.
type Actor struct {
	Config *config.Config
	Stores *stores.Set
	// Load returns a job as it is now.
	Load func(context.Context, events.Ref) (job.Job, error)
	// Ask gets the scheduler's verdict on a report.
	Ask func(context.Context, events.Ref, work.Report) (work.Verdict, error)
}

// write is one kind of action, prepared for one job. Preparing it again gives the same intent.
type write interface {
	// intent says what would be written.
	intent() events.Intent
	// send makes the write. If it does not learn how that went, the outcome is Unknown.
	send(context.Context) result
	// reconcile asks the other system about a write whose outcome is Unknown.
	reconcile(context.Context, result) result
	close()
}

// result is what became of a try.
type result struct {
	outcome events.ActionOutcome
	detail  string
	reply   json.RawMessage
	retryAt time.Time
	// unsure is a Retry that is safe although the write, or a part of it, may be there.
	unsure bool
	// over is an Unknown of which the other system has at least said that it is no longer at work.
	over bool
	// asked says that the other system answered a question about the write.
	asked bool
}

func outcome(o events.ActionOutcome, format string, args ...any) result {
	return result{outcome: o, detail: fmt.Sprintf(format, args...)}
}

// after makes r the answer to a question about a try, and keeps why that had to be asked.
func (r result) after(try result) result {
	r.detail, r.asked = try.detail+"; asked afterwards, "+r.detail, true
	return r
}

func unsureRetry(format string, args ...any) result {
	return result{outcome: events.Retry, unsure: true, detail: fmt.Sprintf(format, args...)}
}

// refusal is an error in preparing a write that trying again would not mend.
type refusal struct{ error }

// misfit is an error in preparing a write that only the operator can mend.
type misfit struct{ error }

// storeAway is an error in reading the evidence that is no fault of the action's, and so costs it no try.
type storeAway struct{ error }

func reading(err error) error {
	if err == nil || blob.Lost(err) {
		return err
	}
	return storeAway{err}
}

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// Act takes one turn: it makes the write, or finds out about one that was begun and never reported.
func (a *Actor) Act(ctx context.Context, j job.Job) (*work.Report, error) {
	if time.Now().Before(j.Due) {
		return nil, nil // the intent's holder may still be at it, and the turn is offered again when it cannot be
	}
	record := *j.Acting
	c := &call{Job: j, config: a.Config, archive: a.Stores.Evidence(j.Ref, j.Submission.Stores), files: a.Stores.Job(j.Ref, j.Submission.Stores), action: a.Config.Actions[record.Name]}
	// This comes before any other reason to hold the write, so that a person's word is an answer to it.
	if repeats, err := c.mayRepeat(a.Stores.Destination(j.Submission.Stores.Evidence)); err != nil {
		return nil, err
	} else if repeats {
		return c.report(record, outcome(events.Held, "a job with this id has ended before, as after a restore, and may have made the write: look for it")), nil
	}
	if now := a.Config.Terms(record.Name, j.Submission.Repository); !c.accepts(now) {
		record.Definition = now.Definition
		return c.report(record, unprepared(record, c.redefined(now))), nil
	}
	timeout := cmp.Or(time.Duration(c.action.Timeout), defaultTimeout)
	wanted, stop := a.whileWanted(ctx, j)
	w, err := c.prepare(wanted)
	stop()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if _, ok := errors.AsType[storeAway](err); ok {
		return nil, err
	}
	if err != nil {
		return c.report(record, unprepared(record, err)), nil
	}
	defer w.close()

	r := outcome(events.Unknown, "the scheduler that began it was not heard from again")
	if record.Intent == nil {
		deadline := time.Now().Add(timeout)
		record.Intent = new(w.intent())
		record.Intent.Holder, record.Intent.Until, record.Intent.Evidence = events.NewID(), deadline.Add(margin), c.digest
		verdict, err := a.Ask(ctx, j.Ref, work.Report{Turn: j.Turn, Action: &record})
		if err != nil || !verdict.Proceed {
			return nil, err
		}
		r = send(ctx, w, deadline)
	} else if now := w.intent(); now.Target != record.Intent.Target || now.Branch != record.Intent.Branch {
		return c.report(record, outcome(events.Unknown, "its config has changed since the write to %s began", record.Intent.Target)), nil
	}
	if r.outcome == events.Unknown {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
		defer cancel()
		r = w.reconcile(ctx, r)
	}
	return c.report(record, r), nil
}

// whileWanted returns a context that ends once the job has left this turn, as when it is cancelled.
func (a *Actor) whileWanted(ctx context.Context, j job.Job) (context.Context, func()) {
	ctx, stop := context.WithCancel(ctx)
	go func() {
		for bus.Pause(ctx, time.Second) {
			if now, err := a.Load(ctx, j.Ref); err == nil && now.Turn != j.Turn {
				stop()
			}
		}
	}()
	return ctx, stop
}

// send finishes a write that has begun even if the service is shutting down, so that its outcome is known.
func send(ctx context.Context, w write, deadline time.Time) result {
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
	defer cancel()
	if !time.Now().Before(deadline) {
		return outcome(events.Retry, "its time was over before it could be sent")
	}
	return w.send(ctx)
}

func unprepared(record events.Action, err error) result {
	_, hopeless := errors.AsType[refusal](err)
	_, misconfigured := errors.AsType[misfit](err)
	switch {
	case record.Intent != nil && record.Intent.Commit != "" && !hopeless && !misconfigured:
		return unsureRetry("it was begun, and cannot be asked about yet: %v", err) // pushing twice is pushing once
	case record.Intent != nil:
		return outcome(events.Unknown, "it was begun, and cannot be asked about: %v", err)
	case misconfigured:
		return outcome(events.Held, "%v", err)
	case hopeless:
		return outcome(events.Refused, "%v", err)
	default:
		return outcome(events.Retry, "%v", err)
	}
}

func (c *call) report(record events.Action, r result) *work.Report {
	record.Outcome, record.Unsure, record.Reconciled, record.RetryAt = r.outcome, r.unsure, r.asked, r.retryAt
	record.Detail, record.Reply = c.scrub(r.detail, r.reply)
	return &work.Report{Action: &record}
}
