package kept

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/events"
)

// Sandbox is the record of a persistent sandbox. Its lock and its snapshots are in it, so one write
// publishes a snapshot, drops the oldest and lets go.
type Sandbox struct {
	Key     string    `json:"key"`
	Owner   string    `json:"owner"`
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`
	EndsAt  time.Time `json:"ends_at,omitzero"`
	// Holder is the last job to take it, until that one lets go. Holds says whether it still counts.
	Holder string `json:"holder,omitempty"`
	// Head is the snapshot from which it resumes, and HeadExpiry that one's. They stay when the snapshot
	// is gone, so that the next job is told so. Without a Head the sandbox is yet to be created.
	Head       string    `json:"head,omitempty"`
	HeadExpiry time.Time `json:"head_expiry,omitzero"`
	// Snapshots has the oldest first.
	Snapshots []Snapshot `json:"snapshots,omitempty"`
	// OpenedAfter saves steps in the search for its open job. It is the id of one that is over.
	OpenedAfter string `json:"opened_after,omitempty"`
}

// Sandboxes returns a tenant's, by key.
func Sandboxes(b *bus.Bus, tenant string) Table[Sandbox] {
	return Table[Sandbox]{Bus: b, Tenant: tenant, Kind: "sandbox"}
}

// Loader reads a job's log.
type Loader func(context.Context, events.Ref) (job.Job, error)

// Holds returns the job that has a sandbox, if any has. The log has the last word, so the lock of a job
// that ended without letting go is void.
func (load Loader) Holds(ctx context.Context, tenant string, s Sandbox) (string, error) {
	if s.Holder == "" {
		return "", nil
	}
	j, err := load(ctx, events.Ref{Tenant: tenant, ID: s.Holder})
	if err != nil || !j.HoldsSandbox() && (!j.Exists() || j.Phase != events.PhaseAcquire) {
		return "", err
	}
	return s.Holder, nil
}

// Find returns a snapshot that is still listed, or nil.
func (s Sandbox) Find(id string) *Snapshot {
	if i := slices.IndexFunc(s.Snapshots, func(one Snapshot) bool { return one.ID == id }); i >= 0 {
		return &s.Snapshots[i]
	}
	return nil
}

// Resumable returns the snapshot from which the sandbox goes on, or says why it cannot. One that is yet to
// be created has neither.
func (s Sandbox) Resumable(now time.Time) (*Snapshot, *events.Failure) {
	fail := func(reason events.Reason, format string, args ...any) (*Snapshot, *events.Failure) {
		return nil, &events.Failure{
			Reason: reason, Message: fmt.Sprintf(format, args...) + fmt.Sprintf(": to start afresh, run `triplane sandbox rm %s`", s.Key),
		}
	}
	switch head := s.Find(s.Head); {
	case s.Head == "":
		return nil, nil
	case !s.EndsAt.IsZero() && !now.Before(s.EndsAt):
		return fail(events.ReasonSandboxExpired, "the sandbox %s reached its max_lifetime at %s", s.Key, stamp(s.EndsAt))
	case !now.Before(s.HeadExpiry):
		return fail(events.ReasonSnapshotExpired, "the snapshot %s of the sandbox %s expired at %s", s.Head, s.Key, stamp(s.HeadExpiry))
	case head == nil:
		return fail(events.ReasonSnapshotMissing, "the snapshot %s of the sandbox %s was deleted", s.Head, s.Key)
	default:
		return head, nil
	}
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Add makes a snapshot the head, and drops those that its keep-last has no room for.
func (s *Sandbox) Add(snapshot Snapshot) {
	s.Snapshots = append(s.Snapshots, snapshot)
	s.Snapshots = s.Snapshots[max(len(s.Snapshots)-snapshot.KeepLast, 0):]
	s.Head, s.HeadExpiry = snapshot.ID, snapshot.ExpiresAt
}

// Live returns the snapshots whose time is not up.
func (s Sandbox) Live(now time.Time) []Snapshot {
	return slices.DeleteFunc(slices.Clone(s.Snapshots), func(one Snapshot) bool { return one.Expired(now) })
}

// Describe is the sandbox as callers see it, given the job that holds it.
func (s Sandbox) Describe(holder string, now time.Time) events.Sandbox {
	d := events.Sandbox{
		Key: s.Key, State: events.SandboxStopped, Job: holder, Snapshot: s.Head,
		Owner: s.Owner, CreatedAt: s.Created.UTC(), UpdatedAt: s.Updated.UTC(), EndsAt: s.EndsAt.UTC(),
	}
	head, problem := s.Resumable(now)
	d.ExpiresAt = d.EndsAt
	if head != nil {
		d.Size, d.Region = head.Size, head.Region
		if d.EndsAt.IsZero() || head.ExpiresAt.Before(d.EndsAt) {
			d.ExpiresAt = head.ExpiresAt.UTC()
		}
	}
	switch {
	case holder != "":
		d.State = events.SandboxHeld
	case problem != nil:
		d.State, d.Problem = events.SandboxUnusable, problem
	}
	return d
}
