package intake

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/auth"
	"github.com/triplane-run/triplane/services/intake/natsapi"
	"github.com/triplane-run/triplane/services/intake/prepare"
	"github.com/triplane-run/triplane/services/intake/webhook"
)

// Run serves producers on NATS, and delivers webhooks, until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	started := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for _, tenant := range s.Config.TenantNames() {
		c := auth.Producer(tenant)
		desk := natsapi.Desk{
			Bus: s.bus, Tenant: tenant,
			Spend: func() error { return s.spend(c, Submit) },
			Allow: func(size int) error { return s.allow(c, size) },
			Do: func(ctx context.Context, r natsapi.Request) (string, error) {
				status, err := s.carryOut(ctx, c, r)
				if refusal, ok := errors.AsType[*events.Error](err); ok && refusal.Code == events.Unavailable {
					s.awaitScheduler(ctx)
				}
				return status.ID, err
			},
		}
		group.Go(func() error { return desk.Run(ctx) })
		for _, w := range s.Config.Tenants[tenant].Webhooks {
			hook := webhook.Hook{Webhook: w, Bus: s.bus, Config: s.Config, Tenant: tenant}
			group.Go(func() error { return hook.Run(ctx, started) })
		}
	}
	return group.Wait()
}

// carryOut gives each kind of request ids of its own. An answer is forgotten sooner than a job, and the
// scheduler would take a cancel with the id of the submission for a repeat.
func (s *Service) carryOut(ctx context.Context, c auth.Caller, r natsapi.Request) (events.Status, error) {
	switch {
	case r.Cancel != nil:
		if len(r.Cancel.Comment) > int(maxRequest) {
			return events.Status{}, tooLargeToLog("cancel.comment")
		}
		return s.pass(ctx, c, r.Cancel.JobID, events.Request{ID: "nats cancel " + r.ID, Cancel: &events.Cancel{Comment: r.Cancel.Comment}})
	case r.Signal != nil:
		if len(r.Signal.Name)+len(r.Signal.Payload) > int(maxRequest) {
			return events.Status{}, tooLargeToLog("signal")
		}
		return s.pass(ctx, c, r.Signal.JobID, events.Request{ID: "nats signal " + r.ID, Signal: &events.Signal{Name: r.Signal.Name, Payload: r.Signal.Payload}})
	default:
		return s.submitOnce(ctx, c, r)
	}
}

// submitOnce looks first for a job that an earlier try made. The job's file may mean something else by now, or
// nothing, since the registered contract that it names can change.
func (s *Service) submitOnce(ctx context.Context, c auth.Caller, r natsapi.Request) (events.Status, error) {
	request := c.Sign(events.Request{ID: "nats job " + r.ID, Digest: r.Digest})
	expected := events.Ref{Tenant: c.Tenant, ID: cmp.Or(r.Noted, unkeyed(c, request).ID)}
	switch head, err := s.logs.Load(ctx, expected); {
	case err != nil:
		return events.Status{}, err
	case head.Exists() && head.Log[0].Request.Digest == r.Digest:
		return head.Status(), nil
	}
	ref, resolved, err := s.identify(ctx, c, request, r.File)
	if err == nil {
		err = resolved.Warnings.Err() // a reply has no place for them, and nobody would learn of a slip
	}
	if err == nil && ref != expected {
		err = r.Note(ctx, ref.ID)
	}
	if err != nil {
		return events.Status{}, err
	}
	status, err := s.start(ctx, ref, request, resolved.Job, prepare.Retrial{})
	if refusal, ok := errors.AsType[*events.Error](err); ok && refusal.Code == events.Unavailable && len(refusal.Problems) > 0 && time.Since(r.Stored) > registryPatience {
		return status, natsapi.GiveUp(refusal)
	}
	return status, err
}

// registryPatience is how long a request on NATS waits for a registry. One that never answers may be misspelt.
const registryPatience = 15 * time.Minute

func tooLargeToLog(field string) error {
	return events.Refuse(events.TooLarge, "%s is larger than %s", field, maxRequest)
}

// awaitScheduler holds a request that got no verdict for as long as there is no scheduler. Each try leaves a
// copy in the inbox, which a long outage would fill.
func (s *Service) awaitScheduler(ctx context.Context) {
	for {
		call, cancel := context.WithTimeout(ctx, time.Second)
		_, err := bus.Call[struct{}](call, s.bus, work.AliveSubject("scheduler"), struct{}{})
		cancel()
		if err == nil || !bus.Pause(ctx, time.Second/2) {
			return
		}
	}
}
