package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/vercelapi"
)

// orphansEvery is short, since a VM is billed while it runs.
const orphansEvery = time.Minute

// sweepVercel removes the sandboxes of executors that died, while their jobs go on elsewhere or after they ended.
func (s *service) sweepVercel(ctx context.Context) {
	for pools := s.config.VercelPools(); len(pools) > 0; {
		for _, pool := range pools {
			if err := s.removeOrphans(ctx, pool, vercelapi.Filter{NamePrefix: vercelapi.NamePrefix}); err != nil && ctx.Err() == nil {
				s.bus.Log.Warn().Err(err).Str("pool", pool).Msg("could not sweep Vercel")
			}
		}
		if !bus.Pause(ctx, orphansEvery) {
			return
		}
	}
}

// confirmWithout does without a host that failed to confirm, if its sandboxes for the job were all at Vercel. The
// secrets that Vercel was given go with the sandboxes.
func (s *service) confirmWithout(ctx context.Context, host string, j job.Job, hostErr error) error {
	var pools []string
	for _, t := range j.Tenures() {
		if t.Attempt.Host != host || t.Release.Confirmed {
			continue
		}
		if t.Attempt.Driver != config.VercelDriver || s.config.Pools[t.Attempt.Pool].Driver != config.VercelDriver {
			return hostErr
		}
		pools = append(pools, t.Attempt.Pool)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, pool := range slices.Compact(pools) {
		if err := s.removeOrphans(ctx, pool, vercelapi.Filter{Tag: vercelapi.TagJob + ":" + j.ID}); err != nil {
			return fmt.Errorf("%w, and cleanup could not remove its sandboxes at Vercel: %w", hostErr, err)
		}
	}
	return nil
}

func (s *service) removeOrphans(ctx context.Context, pool string, among vercelapi.Filter) error {
	account, err := s.config.VercelAccount(pool)
	if err != nil {
		return err
	}
	client := vercelapi.New(account)
	defer client.Close()
	sandboxes, err := client.Sandboxes(ctx, among)
	for _, sandbox := range sandboxes {
		owner, tagged := sandbox.Owner()
		if !tagged {
			continue
		}
		j, problem := s.logs.Load(ctx, owner.Job)
		if problem == nil && released(j.Job, owner) {
			if problem = client.Purge(ctx, sandbox); problem == nil {
				s.bus.Log.Info().Str("job", owner.Job.ID).Str("sandbox", sandbox.Name).Msg("removed an orphan at Vercel")
			}
		}
		if problem != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", sandbox.Name, problem))
		}
	}
	return err
}

// released reports whether a job's log has that assignment, which proves it ours, and has its end.
func released(j job.Job, owner vercelapi.Owner) bool {
	return slices.ContainsFunc(j.Tenures(), func(t job.Tenure) bool {
		return t.Attempt.Executor == owner.Executor && t.Attempt.Epoch == owner.Epoch && t.Release != nil
	})
}
