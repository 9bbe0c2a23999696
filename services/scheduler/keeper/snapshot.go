package keeper

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/kept"
	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// saveSandbox publishes a snapshot of the job's checkpoints and, if the job is leaving, lets go of the sandbox.
func (k *Keeper) saveSandbox(ctx context.Context, j job.Job) (*events.Snapshot, error) {
	table, key := kept.Sandboxes(k.Bus, j.Tenant), j.Start.Sandbox
	before, _, err := table.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	var made *kept.Snapshot
	if j.Base != nil && j.SandboxCreated() && workedSinceSnapshot(j) && newest(before, j).Turn < j.Turn {
		if made, err = k.snapshot(j, before); blob.Lost(err) {
			return nil, failure(events.ReasonSnapshotFailed, "a checkpoint is missing from its store, or damaged, so the sandbox %s is as it was before", key)
		} else if err != nil {
			return nil, err
		}
	}
	after, err := table.Update(ctx, key, func(s *kept.Sandbox, _ bool) error { return publish(s, j, made) })
	if own := newest(after, j); err == nil && own.ID != "" && (own.ID == after.Head || own.Turn >= j.Turn) {
		return &own.Snapshot, nil
	}
	return nil, err
}

// workedSinceSnapshot keeps a job that only ends from making again a snapshot that was deleted.
func workedSinceSnapshot(j job.Job) bool {
	for _, e := range slices.Backward(j.Log) {
		if e.Saved != nil && e.Saved.Snapshot != nil {
			return false
		}
		if e.Run != nil || e.Activity != nil && e.Activity.Checkpoint != nil {
			return true
		}
	}
	return false
}

// newest returns the last of a sandbox's snapshots that a job made, which is zero if it has none.
func newest(s kept.Sandbox, j job.Job) kept.Snapshot {
	for _, snapshot := range slices.Backward(s.Snapshots) {
		if snapshot.Job == j.ID {
			return snapshot
		}
	}
	return kept.Snapshot{}
}

func publish(s *kept.Sandbox, j job.Job, made *kept.Snapshot) error {
	own := newest(*s, j)
	// After a restore, the record may be ahead of the log. The job can still finish if no other came after it.
	mine := s.Holder == j.ID || s.Holder == "" && own.ID != "" && own.ID == s.Head
	switch {
	case own.Turn >= j.Turn, !mine && made == nil:
		return kept.ErrUnchanged
	case !mine:
		return failure(events.ReasonSnapshotFailed, "the sandbox %s is no longer this job's, so what it changed is not kept", j.Start.Sandbox)
	case made == nil:
	case own.ID == s.Head && own.Digest == made.Digest:
		// Stopping twice with no change in between pushes no older snapshot out.
		head := s.Find(own.ID)
		head.Turn, head.ExpiresAt, s.HeadExpiry = made.Turn, made.ExpiresAt, made.ExpiresAt
	default:
		s.Add(*made)
	}
	s.Updated, s.EndsAt = time.Now(), j.Start.EndsAt
	if j.Saving == events.SaveLeave {
		s.Holder = ""
	}
	return nil
}

// snapshot stores the files of a new snapshot, and describes it.
func (k *Keeper) snapshot(j job.Job, sandbox kept.Sandbox) (*kept.Snapshot, error) {
	spec, at := j.Spec(), j.Submission.Stores
	parent := cmp.Or(sandbox.Find(sandbox.Head), &kept.Snapshot{})
	p := &packer{
		to: kept.SnapshotFiles(k.Stores.Blobs(at.Blobs), j.Tenant), from: k.Stores.Checkpoints(j.Ref, at),
		mounts: j.Contract().Execution.DrivePaths(), own: slices.Concat(j.Checkpoints(events.StageSetup), j.Checkpoints(events.StageStep)),
		scanner: redact.New(nil, k.Config.Patterns()), known: parent.Files(), last: j.Saving == events.SaveLeave,
	}
	if parent.Job != j.ID {
		// Another job's checkpoint may have had other drives in it.
		for i := range p.known {
			p.known[i].From = ""
		}
	}
	s := &kept.Snapshot{
		Turn: j.Turn, Store: at.Blobs, DataClass: spec.Input[contract.DataClassInput], Contract: spec.ContractName,
		Source: spec.Source, Repository: j.Submission.Repository, Base: *j.Base,
		Authors: slices.Compact(slices.Sorted(slices.Values(slices.Concat(j.Start.Authors, j.Senders(), []string{j.Log[0].Request.By})))),
	}
	var err error
	if s.Uploads, err = p.uploads(k.Stores.Job(j.Ref, at), spec.Source); err != nil {
		return nil, err
	}
	if s.Setup, err = p.layers(j.Layers(events.StageSetup)); err != nil {
		return nil, err
	}
	if s.Work, err = p.layers(j.Layers(events.StageStep)); err != nil {
		return nil, err
	}
	s.Snapshot = describe(j, *s, *parent)
	return s, nil
}

func describe(j job.Job, s, parent kept.Snapshot) events.Snapshot {
	now, terms, usual := time.Now().UTC(), j.Spec().SandboxTerms().Snapshots, contract.DefaultRetention()
	d := events.Snapshot{
		ID: kept.SnapshotID(j.Start.Sandbox, j.Ref, j.Turn), Sandbox: j.Start.Sandbox, Job: j.ID, Owner: j.Log[0].Request.By,
		Parent: parent.ID, CreatedAt: now, KeepLast: cmp.Or(terms.KeepLast, usual.KeepLast),
		ExpiresAt: earlier(now.Add(time.Duration(cmp.Or(terms.ExpireAfter, usual.ExpireAfter))), j.Start.EndsAt).UTC(),
		// A failover is a loan: the snapshot stays its home's.
		Region: cmp.Or(j.Submission.Region, j.Attempt.Region),
		Digest: events.BlobOf(fmt.Append(nil, s.Base, kept.Blobs(s.Uploads), kept.Blobs(s.Setup), kept.Blobs(s.Work))).Digest,
	}
	if from := j.Start.Snapshot; from != nil {
		d.Parent = cmp.Or(d.Parent, from.ID)
	}
	shared := kept.Blobs(parent.Files())
	for _, f := range s.Files() {
		if d.Size += f.Size; !slices.Contains(shared, f.Blob) {
			d.Added += f.Size
		}
		for _, suspect := range f.Suspects {
			d.Suspects = addSuspect(d.Suspects, suspect)
		}
	}
	d.Flagged = len(d.Suspects) > 0
	return d
}
