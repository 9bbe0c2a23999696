package scheduler

import (
	"context"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

// takeCommands answers those that come by core NATS. Their sender, and not the inbox, repeats one that has no verdict.
func (s *scheduler) takeCommands(ctx context.Context) error {
	return bus.ServeShared(s.bus, work.CommandSubject, func(d work.Direct) work.Verdict {
		if d.Request.Command == nil || !events.ValidTenant(d.Job.Tenant) || !events.ValidID(d.Job.ID) {
			return work.Verdict{Refusal: events.Refuse(events.Invalid, "that is no command for a job")}
		}
		request := events.Request{ID: d.Request.ID, By: d.Request.By, Token: d.Request.Token, Command: d.Request.Command}
		verdict, err := s.handleAndAnnounce(ctx, d.Job, machine.Event{Request: &request})
		if err != nil {
			if ctx.Err() == nil {
				s.bus.Log.Warn().Err(err).Str("job", d.Job.ID).Msg("could not log a command")
			}
			return work.Verdict{Refusal: events.Refuse(events.Unavailable, "the command may not have been logged: send it again with the same key")}
		}
		return verdict
	})
}

// routine reports whether an event is one of the many of an open step at work. The next timer publishes their status.
func routine(event machine.Event) bool {
	return event.Request != nil && event.Request.Command != nil || event.Report != nil && event.Report.Activity != nil
}
