package cleanup

import (
	"context"
	"errors"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/holds"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/joblog/archive"
	"github.com/triplane-run/triplane/pkg/events"
)

// keepHistory archives finished jobs, and expires old ones, until ctx ends.
func (s *service) keepHistory(ctx context.Context) {
	age, life := s.config.History.ArchiveAge(), time.Duration(s.config.History.ExpireAfter)
	var expired time.Time
	// The first round is out of the way of start-up, but within the life of a background server.
	for pause := time.Second; bus.Pause(ctx, pause); pause = tenth(age, time.Minute) {
		now := time.Now()
		s.eachTenant(ctx, "archive", func(tenant string) error { return s.archiveDue(ctx, tenant, now) })
		if life > 0 && now.Sub(expired) >= tenth(life, time.Hour) {
			s.eachTenant(ctx, "expire", func(tenant string) error { return s.expireDue(ctx, tenant, now) })
			expired = now
		}
	}
}

// tenth is how often to look for what has reached an age, where 0 is none.
func tenth(age, atMost time.Duration) time.Duration {
	if age == 0 {
		return atMost
	}
	return min(max(age/10, 250*time.Millisecond), atMost)
}

func (s *service) eachTenant(ctx context.Context, verb string, do func(tenant string) error) {
	for _, tenant := range s.config.TenantNames() {
		// After a conflict another cleanup has the work in hand.
		if err := do(tenant); err != nil && ctx.Err() == nil && !errors.Is(err, bus.ErrConflict) && !errors.Is(err, errBackup) {
			s.bus.Log.Warn().Err(err).Str("tenant", tenant).Msgf("could not %s finished jobs, and will try again", verb)
		}
	}
}

var errBackup = errors.New("a backup is being made")

// unlessBackingUp keeps the archive still for a backup, which pauses the clean phase while it needs that.
func (s *service) unlessBackingUp(ctx context.Context) error {
	paused, err := s.bus.Suspended(ctx, bus.WorkQueue(events.PhaseClean))
	if paused {
		return errBackup
	}
	return err
}

// expireDue deletes the logs that are old enough, but for those of jobs that something else is still kept for.
func (s *service) expireDue(ctx context.Context, tenant string, now time.Time) error {
	return s.logs.Archive().Expire(ctx, tenant, archive.Expiry{
		Before:  now.Add(-time.Duration(s.config.History.ExpireAfter)),
		Proceed: func() error { return s.unlessBackingUp(ctx) },
		Keep: func(r archive.Record) (bool, error) {
			j, err := joblog.Fold(events.Ref{Tenant: tenant, ID: r.ID}, r.Log)
			if err != nil || j.Cleanup != nil && now.Before(j.Cleanup.KeptUntil) {
				return true, err
			}
			return holds.Held(ctx, s.bus, j.Ref)
		},
	})
}
