package keeper

import (
	"context"
	"fmt"
	"time"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/kept"
	"github.com/triplane-run/triplane/pkg/events"
)

func failure(reason events.Reason, format string, args ...any) *events.Failure {
	return &events.Failure{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// findStart takes the job's persistent sandbox, and returns the snapshot that the job starts from, if there is one.
func (k *Keeper) findStart(ctx context.Context, j job.Job, start *events.Start) (*kept.Snapshot, error) {
	snapshot, err := k.lock(ctx, j, start)
	if start.Resumed = snapshot != nil; err == nil && snapshot == nil {
		snapshot, err = k.named(ctx, j)
	}
	if err != nil || snapshot == nil {
		return nil, err
	}
	if refusal := k.usable(j, snapshot, start.Resumed); refusal != nil {
		return nil, refusal
	}
	return snapshot, nil
}

// lock makes the job the one writer of its sandbox, and returns the snapshot from which that resumes.
func (k *Keeper) lock(ctx context.Context, j job.Job, start *events.Start) (head *kept.Snapshot, _ error) {
	key := j.Spec().SandboxKey()
	if key == "" {
		return nil, nil
	}
	record, err := kept.Sandboxes(k.Bus, j.Tenant).Update(ctx, key, func(s *kept.Sandbox, _ bool) error {
		now := time.Now()
		switch holder, err := kept.Loader(k.Load).Holds(ctx, j.Tenant, *s); {
		case err != nil:
			return err
		case holder != "" && holder != j.ID:
			return held(fmt.Sprintf("the job %s has the sandbox %s", holder, key))
		}
		var problem *events.Failure
		if head, problem = s.Resumable(now); problem != nil {
			return problem
		}
		if s.Holder == j.ID {
			return kept.ErrUnchanged
		}
		if head == nil {
			*s = kept.Sandbox{Key: key, Owner: j.Log[0].Request.By, Created: now, OpenedAfter: s.OpenedAfter}
		}
		s.Holder, s.Updated = j.ID, now
		return nil
	})
	if err != nil {
		return nil, err
	}
	// A later job can shorten a sandbox's life, and none can lengthen it.
	start.Sandbox, start.EndsAt = key, record.EndsAt
	if life := j.Spec().SandboxTerms().MaxLifetime; life > 0 {
		start.EndsAt = earlier(record.Created.Add(time.Duration(life)), record.EndsAt)
		if head != nil && !time.Now().Before(start.EndsAt) {
			return nil, failure(events.ReasonSandboxExpired, "the sandbox %s is older than this job's max_lifetime of %s", key, life)
		}
	}
	return head, nil
}

// resumable is for a job that holds its sandbox, and has stopped it.
func (k *Keeper) resumable(ctx context.Context, j job.Job) error {
	record, _, err := kept.Sandboxes(k.Bus, j.Tenant).Get(ctx, j.Start.Sandbox)
	if _, problem := record.Resumable(time.Now()); problem != nil {
		return problem
	}
	return err
}

// earlier returns t, or the bound if that is set and comes first.
func earlier(t, bound time.Time) time.Time {
	if !bound.IsZero() && bound.Before(t) {
		return bound
	}
	return t
}

// named returns the snapshot that a job or its pool names, if either does.
func (k *Keeper) named(ctx context.Context, j job.Job) (*kept.Snapshot, error) {
	id := j.StartSnapshot()
	if id == "" {
		return nil, nil
	}
	if fromPool(j) {
		id += ", which the job's pool starts from"
	}
	switch snapshot, err := kept.FindSnapshot(ctx, k.Bus, j.Tenant, j.StartSnapshot()); {
	case err != nil:
		return nil, err
	case snapshot == nil:
		return nil, failure(events.ReasonSnapshotMissing, "there is no snapshot %s: it was deleted, has expired or never was", id)
	case snapshot.Expired(time.Now()):
		return nil, failure(events.ReasonSnapshotExpired, "the time is up for the snapshot %s", id)
	default:
		return snapshot, nil
	}
}

func fromPool(j job.Job) bool { return j.Spec().SandboxTerms().Snapshot == "" }
