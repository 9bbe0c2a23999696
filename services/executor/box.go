package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/workspace"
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

// stack returns the base and the checkpoints over it.
func (a *assignment) stack(order *work.Order) ([]layer.Layer, error) {
	if err := a.fetchBase(order); err != nil {
		return nil, err
	}
	layers, base := a.checkpoints(order, slices.Concat(order.Setup, order.Steps)), a.base.Layer
	if a.cacheable(order) {
		base = a.part
	}
	if base != nil {
		layers = slices.Insert(layers, 0, base)
	}
	return layers, nil
}

// sharedBase marks the first layer of the stack, if that is the whole of a base that later jobs may use too.
func (a *assignment) sharedBase(order *work.Order, index int) *sandbox.Base {
	if a.cacheable(order) || !a.keepsBase() {
		return nil
	}
	return a.base.Shared(index)
}

// keepsBase is false for a folder, which is seldom sent twice unchanged, and may hold private files.
func (a *assignment) keepsBase() bool {
	source := a.submission.Job.Source
	return source == nil || source.Archive == ""
}

func open(bucket blob.Bucket, stored []events.Blob) []layer.Layer {
	var layers []layer.Layer
	for _, b := range stored {
		layers = append(layers, func() (io.ReadCloser, error) { return bucket.Open(b.Digest) })
	}
	return layers
}

func (a *assignment) fetchBase(order *work.Order) (err error) {
	const patience = 20 * time.Minute
	if a.base != nil {
		return nil
	}
	origin := workspace.Origin{Open: a.files.Open, MaxSize: int64(a.resources.Disk)}
	if source := a.submission.Job.Source; source != nil {
		origin.Source, origin.Route = *source, a.Config.Gateway.Route(source.Git)
		origin.Route.NoRedirects = a.submission.Ceiling != nil && a.submission.Repository == "" // the policy judged this URL, and no other
		if source.Git != "" && order.Base != nil {
			origin.Source.Commit = order.Base.Commit // the branch may have moved since the first attempt
		}
	}
	if name := a.submission.Repository; name != "" {
		// The credential goes only to the URL that this executor's own config gives it.
		repository := a.Config.Repositories[name]
		if repository.URL != origin.Source.Git {
			return fmt.Errorf("this executor's config does not list the repository %s as the job has it", name)
		}
		origin.Trusted = true
		if origin.Secret, err = a.Config.GitSecret(repository.Credential); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(a.ctx, patience)
	defer cancel()
	a.base, err = a.bases.Base(ctx, a.job.Tenant, origin)
	return err
}
