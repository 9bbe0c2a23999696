package scheduler

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
	"github.com/triplane-run/triplane/services/scheduler/seats"
)

// Load is for the dispatcher and the actor.
func (s *scheduler) Load(ctx context.Context, ref events.Ref) (job.Job, error) {
	head, err := s.logs.Load(ctx, ref)
	return head.Job, err
}

// Survey is for the dispatcher.
func (s *scheduler) Survey(ctx context.Context, ref events.Ref, survey machine.Survey) (job.Job, error) {
	event := machine.Event{Time: time.Now().Round(0), Survey: &survey}
	head, _, err := s.handle(ctx, ref, event)
	if err == nil && head.Exists() && !head.Updated().Before(event.Time) {
		err = s.announce(ctx, head, event)
	}
	return head.Job, err
}

func claims(event machine.Event) bool { return event.Report != nil && event.Report.Claim != nil }

// needsSurvey reports whether an event is to be preceded by one: a timer checks that a job has kept its
// place, and a claim may come from another region than the log says.
func needsSurvey(j job.Job, event machine.Event) bool {
	return j.Queued() && (event.Tick != nil && j.Place != nil || claims(event) && len(j.Submission.Failover) > 0)
}

// needsLatest reports whether an event has effects before its own entry is appended.
func (s *scheduler) needsLatest(j job.Job, event machine.Event) bool {
	return needsSurvey(j, event) || claims(event) && s.limit(j) > 0
}

// observe adds to an event what the core must know of the world to decide on it.
func (s *scheduler) observe(ctx context.Context, j job.Job, known *sent, event machine.Event) (_ machine.Event, err error) {
	switch {
	case event.Tick != nil && j.Assignment != nil:
		if event.Tick.LeaseUntil, err = fleet.HeldUntil(ctx, s.bus, j.Assignment.Executor, j.ID, j.Updated()); err != nil {
			return event, fmt.Errorf("read a lease: %w", err)
		}
		err = s.keepSeat(ctx, j, known)
	case !j.Queued():
	case claims(event):
		event.Fleet, err = s.dispatcher.FleetFor(ctx, event.Report.Claim.Executor)
	case event.Survey != nil:
		if event.Survey, err = s.complete(ctx, j, *event.Survey); err == nil {
			event.Fleet, err = s.dispatcher.Fleet(ctx)
		}
	}
	return event, err
}

// complete fills a survey in. A job keeps the ticket that it has, for as long as that stands.
func (s *scheduler) complete(ctx context.Context, j job.Job, survey machine.Survey) (*machine.Survey, error) {
	if j.Place != nil {
		stands, err := ticketOf(j).Stands(ctx, s.bus)
		if err != nil {
			return nil, err
		}
		if stands {
			survey.Ticket = j.Place.Ticket
		}
	}
	if limit := s.limit(j); limit > 0 {
		taken, err := seats.Taken(ctx, s.bus, j.Tenant)
		if err != nil {
			return nil, err
		}
		if _, seated := taken[j.ID]; !seated && len(taken) >= limit {
			survey.Limit = limit
		}
	}
	return &survey, nil
}

func ticketOf(j job.Job) fleet.Ticket {
	return fleet.Ticket{Job: j.Ref, Turn: j.Turn, Number: j.Place.Ticket}
}

func (s *scheduler) limit(j job.Job) int { return s.config.Tenants[j.Tenant].Limits.RunningJobs }

// takeSeat reports whether the tenant's limit lets a job be assigned.
func (s *scheduler) takeSeat(ctx context.Context, j job.Job) (bool, error) {
	if s.limit(j) == 0 {
		return true, nil
	}
	return seats.Take(ctx, s.bus, j.Ref, j.Revision(), s.limit(j))
}

// keepSeat makes a running job count that began before its tenant had a limit.
func (s *scheduler) keepSeat(ctx context.Context, j job.Job, known *sent) error {
	if s.limit(j) == 0 || known.seated == j.Assignment.Epoch {
		return nil
	}
	const anyEarlierRevision = 1 // so a seat that it has is left as it is
	if _, err := seats.Take(ctx, s.bus, j.Ref, anyEarlierRevision, math.MaxInt); err != nil {
		return err
	}
	known.seated = j.Assignment.Epoch
	return nil
}

// vacate gives up the ticket and the seat that an entry has left a job no use for. If it fails, a
// dispatcher comes across them.
func (s *scheduler) vacate(ctx context.Context, before, after job.Job) {
	var err error
	switch {
	case before.Place != nil && after.Place == nil:
		err = ticketOf(before).Discard(ctx, s.bus)
	case before.Assignment != nil && after.Assignment == nil && s.limit(after) > 0:
		err = seats.Leave(ctx, s.bus, after.Ref, before.Revision())
		s.dispatcher.Kick()
	}
	if err != nil && ctx.Err() == nil {
		s.bus.Log.Warn().Err(err).Str("job", after.ID).Msg("could not give up a ticket or a seat")
	}
}
