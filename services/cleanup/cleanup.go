// Package cleanup confirms that nothing of a finished job is left, and removes what has expired. It never
// touches evidence.
package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

const (
	slots = 16
	// patience is how long a host or a store is asked, before the receipt says that it never confirmed.
	patience = 15 * time.Second
	// keepFor is the life of an upload, and of a workspace that its contract keeps.
	keepFor = 7 * 24 * time.Hour
)

type service struct {
	bus    *bus.Bus
	logs   *joblog.Log
	config *config.Config
	stores *stores.Set
	// finished is by tenant, and belongs to keepHistory.
	finished map[string]*finished
}

// Run serves until ctx ends.
func Run(ctx context.Context, b *bus.Bus, c *config.Config, files *stores.Set) error {
	s := &service{bus: b, logs: joblog.New(b, files), config: c, stores: files}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.logs.Work(ctx, events.PhaseClean, slots, s.clean) })
	for _, loop := range []func(context.Context){s.sweepNowAndThen, s.keepSnapshots, s.sweepVercel, s.keepHistory} {
		group.Go(func() error {
			loop(ctx)
			return nil
		})
	}
	return group.Wait()
}

func (s *service) load(ctx context.Context, ref events.Ref) (job.Job, error) {
	head, err := s.logs.Load(ctx, ref)
	return head.Job, err
}

func (s *service) clean(ctx context.Context, j job.Job) (*work.Report, error) {
	if err := s.releaseDrives(ctx, j); err != nil {
		return nil, err
	}
	result := &events.Cleanup{Sandboxes: "confirmed", Grants: "confirmed", Workspace: "deleted"}
	for _, host := range unconfirmedHosts(j) {
		err := s.confirm(ctx, host, j.Ref)
		if err != nil {
			err = s.confirmWithout(ctx, host, j, err)
		}
		if err == nil {
			continue
		}
		if ctx.Err() != nil || time.Since(j.Updated()) < patience {
			return nil, fmt.Errorf("the host %s has not confirmed its teardown: %w", host, err)
		}
		result.Sandboxes = "unconfirmed"
		if len(j.Submission.Grants) > 0 {
			result.Grants = "unconfirmed"
		}
		result.Unconfirmed = append(result.Unconfirmed, fmt.Sprintf("the host %s did not confirm its teardown: %v", host, err))
	}

	if j.Contract().Cleanup.KeepsWorkspace() {
		result.Workspace, result.KeptUntil = "kept", j.Updated().Add(keepFor).UTC()
		result.Checkpoints = slices.Concat(j.Checkpoints(events.StageSetup), j.Checkpoints(events.StageStep))
	}
	if err := s.removeFiles(j, result); err != nil {
		if ctx.Err() != nil || time.Since(j.Updated()) < patience {
			return nil, err
		}
		s.bus.Log.Warn().Err(err).Str("job", j.ID).Msg("left a job's working files to the sweep")
		if result.KeptUntil.IsZero() {
			result.Workspace = "unconfirmed"
		}
		store := cmp.Or(j.Submission.Stores.Blobs, config.DefaultStore)
		result.Unconfirmed = append(result.Unconfirmed, fmt.Sprintf("the blob store %s did not confirm that the job's working files are gone", store))
	}
	return &work.Report{Cleanup: result}, nil
}

func (s *service) removeFiles(j job.Job, c *events.Cleanup) error {
	at := j.Submission.Stores
	for _, digest := range j.Spec().Uploads() {
		// However long the job waited, it can be retried for a while. A repeated turn finds the file gone.
		if err := s.stores.Uploads(j.Tenant, at.Blobs).Share(s.stores.Job(j.Ref, at), digest); err != nil && !blob.Lost(err) {
			return err
		}
	}
	return remove(s.stores.Blobs(at.Blobs), j.Ref, c, time.Now())
}

// remove deletes a job's working files. All that matters of them is in the archive by now.
func remove(store stores.Blobs, job events.Ref, c *events.Cleanup, now time.Time) error {
	if err := store.Job(job).Remove(); err != nil || c != nil && now.Before(c.KeptUntil) {
		return err
	}
	return store.Checkpoints(job).Remove()
}

// unconfirmedHosts lists the hosts whose executors never said that they let go of the job.
func unconfirmedHosts(j job.Job) []string {
	var hosts []string
	for _, t := range j.Tenures() {
		if !t.Release.Confirmed && !slices.Contains(hosts, t.Attempt.Host) {
			hosts = append(hosts, t.Attempt.Host)
		}
	}
	return hosts
}

func (s *service) confirm(ctx context.Context, host string, job events.Ref) error {
	ctx, cancel := s.bus.Within(ctx, 5*time.Second)
	defer cancel()
	swept, err := bus.Call[work.Swept](ctx, s.bus, work.SweepSubject(host), job)
	switch {
	case err != nil:
		return fmt.Errorf("no executor answers for it (%w)", err)
	case swept.Problem != "":
		return fmt.Errorf("its executor says: %s", swept.Problem)
	default:
		return nil
	}
}
