package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Where a command finds what it was given, and leaves what it has to say.
const (
	filesDir   = sandbox.Inbox + "/files"
	resultsDir = sandbox.Inbox + "/results"
	outputFile = sandbox.Outbox + "/output.json"
	traceFile  = sandbox.Outbox + "/trace.jsonl"
	risksFile  = sandbox.Outbox + "/risks.txt"
)

// box is an open sandbox. One is kept between tasks only while it is exactly the last checkpoint.
type box struct {
	sandbox.Box
	// network holds the grants, which therefore end with the box.
	network *gateway.Session
	terms   gateway.Job
	lent    lent
	expires time.Time
	// replies counts those in its inbox.
	replies int
	// inherited counts the layers of earlier jobs' work that it was made with.
	inherited int
}

// openBox sees to it that a.box is the state from which an order starts.
func (a *assignment) openBox(order *work.Order) error {
	task := order.Assignment.Task
	defer a.streams.get(task.Name, task.Try, work.PullStream).Discard()
	if a.box != nil && task.Stage != events.StageCheck && a.box.replies == len(order.Replies) && a.box.inherited == order.Inherited {
		return nil
	}
	a.destroyBox()
	layers, err := a.stack(order)
	if err != nil {
		return err
	}
	image, err := a.imageOf(a.job, a.submission.Image)
	if err != nil {
		return err
	}
	repository, stated := a.terms.Authority["repository"]
	terms := gateway.Job{
		Network: a.terms.Network, Ceiling: a.submission.Ceiling, Grants: a.grants, Redact: a.Config.Patterns(), Held: a.term.held, Follows: a.lastSession,
		RefusePush: stated && !repository.Covers(contract.Write),
	}
	network, err := a.gateway.Open(terms)
	if err != nil {
		return err
	}
	a.lastSession = network
	mounts, drives := a.mounts(order)
	created, err := a.Driver.Create(a.ctx, sandbox.Spec{
		Name: fmt.Sprintf("%s-%d", a.job.ID, order.Turn), Image: image, Regions: a.regions(),
		Owner:  sandbox.Owner{Job: a.job, Executor: a.name, Epoch: order.Assignment.Epoch},
		Layers: append(slices.Concat(drives, layers), a.inbox(order)), Mounts: mounts, Filesystem: a.terms.Filesystem, Resources: a.resources,
		Base: a.sharedBase(order, len(drives)), Commands: a.terms.Commands, HeldUntil: a.term.heldUntil, Gateway: network, Open: order.Brief != nil,
	})
	if err != nil {
		network.Close()
	}
	switch {
	case errors.Is(err, sandbox.ErrTooLarge) && len(mounts) > 0:
		return failure(events.ReasonOutOfDisk, "the workspace does not fit the disk limit of %s, or a drive's files its size", a.resources.Disk)
	case errors.Is(err, sandbox.ErrTooLarge):
		return failure(events.ReasonOutOfDisk, "the workspace does not fit the disk limit of %s", a.resources.Disk)
	case errors.Is(err, sandbox.ErrNotRegular):
		return failure(events.ReasonUnenforceable, "a path in the contract's filesystem is not a plain folder: %v", err)
	case errors.Is(err, sandbox.ErrUnenforceable):
		return failure(events.ReasonUnenforceable, "%v", err)
	case err != nil:
		return fmt.Errorf("start a sandbox: %w", err)
	}
	// The session's time starts here, so a pull takes none of it.
	a.box = &box{Box: created, network: network, terms: terms, expires: time.Now().Add(a.life()), replies: len(order.Replies), inherited: order.Inherited}
	return nil
}

// destroyBox returns when the assignment has no box, or has failed to remove one.
func (a *assignment) destroyBox() {
	a.retireBox()
	a.retiring.Wait()
}

// retireBox revokes the box's grants, and begins to remove it.
func (a *assignment) retireBox() {
	old := a.box
	if old == nil {
		return
	}
	old.network.Close()
	a.box = nil
	a.unremoved.Add(1)
	a.retiring.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		if err := safely(func() error { return old.Destroy(ctx) }); err != nil {
			a.bus.Log.Error().Err(err).Str("job", a.job.ID).Msg("could not remove a sandbox")
			return
		}
		a.unremoved.Add(-1)
	})
}
