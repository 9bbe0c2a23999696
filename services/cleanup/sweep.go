package cleanup

import (
	"context"
	"errors"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/events"
)

const (
	sweepEvery = 10 * time.Minute
	// settle keeps the sweep away from the inputs of a job that intake is submitting just then.
	settle = 24 * time.Hour
)

func (s *service) sweepNowAndThen(ctx context.Context) {
	for {
		if err := s.sweep(ctx, time.Now()); err != nil && ctx.Err() == nil {
			s.bus.Log.Warn().Err(err).Msg("sweep failed")
		}
		if !bus.Pause(ctx, sweepEvery) {
			return
		}
	}
}

// sweep removes what has expired, and files that no live job owns: those of a submission that was
// refused, and those that a stale executor wrote after its job had ended.
func (s *service) sweep(ctx context.Context, now time.Time) error {
	ended := func(j job.Job) bool { return j.Phase == events.PhaseDone }
	unknown := func(j job.Job) bool { return !j.Exists() }
	return errors.Join(
		s.removeIdle(ctx, now, 0, ended),
		s.removeIdle(ctx, now, settle, unknown),
		s.blobs.ExpireUploads(now.Add(-keepFor)),
	)
}

func (s *service) removeIdle(ctx context.Context, now time.Time, idleFor time.Duration, unowned func(job.Job) bool) error {
	idle, err := s.blobs.Idle(now.Add(-idleFor))
	for _, ref := range idle {
		j, failure := s.logs.Load(ctx, ref)
		if failure == nil && unowned(j.Job) {
			failure = s.remove(ref, j.Cleanup, now)
		}
		err = errors.Join(err, failure)
	}
	return err
}
