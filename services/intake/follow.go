package intake

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/events"
)

// again is when a follower wants to see a job again.
type again int

const (
	enough again = iota
	afterChange
	atOnce
)

// recheck is how often a follower looks for itself, since the news of a status is missed while NATS is away.
const recheck = 2 * time.Second

// hear gives each status that is published. One that has not been taken makes way for the next.
func (s *Service) hear(subject string) (_ <-chan []byte, stop func(), _ error) {
	changed := make(chan []byte, 1)
	subscription, err := s.bus.Conn.Subscribe(subject, func(msg *nats.Msg) {
		select {
		case <-changed:
		default:
		}
		changed <- msg.Data
	})
	return changed, func() { _ = subscription.Unsubscribe() }, err
}

// follow shows a job to see, again and again. A status is only the sign to read the log again.
func (s *Service) follow(ctx context.Context, ref events.Ref, see func(job.Job) (again, error)) error {
	changed, stop, err := s.hear(ref.StatusSubject())
	if err != nil {
		return err
	}
	defer stop()
	for {
		j, err := s.stillKept(ctx, ref)
		if err != nil {
			return err
		}
		next, err := see(j)
		if err != nil || next == enough {
			return err
		}
		if next == afterChange {
			select {
			case <-changed:
			case <-time.After(recheck):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

func (s *Service) stillKept(ctx context.Context, ref events.Ref) (job.Job, error) {
	head, err := s.logs.Load(ctx, ref)
	if err == nil && !head.Exists() {
		err = events.Refuse(events.NotFound, "the job %s is no longer kept", ref.ID)
	}
	return head.Job, err
}

// poll shows a job to see until that is done. Unlike follow it waits for no status, since a command publishes none.
func (s *Service) poll(ctx context.Context, ref events.Ref, see func(job.Job) (done bool, err error)) error {
	for pause := 2 * time.Millisecond; ; pause = min(pause*3/2, 200*time.Millisecond) {
		j, err := s.load(ctx, ref)
		if err != nil {
			return err
		}
		if done, err := see(j); done || err != nil {
			return err
		}
		if !bus.Pause(ctx, pause) {
			return ctx.Err()
		}
	}
}
