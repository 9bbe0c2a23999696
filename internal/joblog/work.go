package joblog

import (
	"context"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/telemetry"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

var worker = map[events.Phase]string{
	events.PhaseSeal: "evidence", events.PhaseReceipt: "evidence", events.PhaseAct: "scheduler", events.PhaseClean: "cleanup",
	events.PhaseAcquire: "scheduler", events.PhaseSave: "scheduler",
}

// readAhead never holds the queue up, since only by reading on can another tenant's turn be found. What
// bounds the turns in hand is each tenant's share.
const readAhead = 1 << 16

// Work handles the turns of one phase until ctx ends: so many at a time, and one more for each further tenant
// that has any. It drops a turn that the job has left behind, and sends what do returns, if anything, to the scheduler.
func (l *Log) Work(ctx context.Context, phase events.Phase, slots int, do func(context.Context, job.Job) (*work.Report, error)) error {
	shares := newShares(slots)
	// A turn that was handed over, and takes long, comes from the queue as well.
	var turns singleflight.Group
	return l.bus.Consume(ctx, bus.WorkQueue(phase), readAhead, func(ctx context.Context, m bus.Message) error {
		item, err := events.Decode[work.Item](m.Data)
		if err != nil {
			return bus.Hopeless(err)
		}
		if m.Handed() {
			l.Adopt(item.Job, item.Log)
		}
		result, err, _ := turns.Do(item.Subject(), func() (any, error) {
			share, away := shares.join(item.Job.Tenant, m.Stored, time.Now())
			if share == nil {
				return nil, bus.Later(bus.ErrNoRoom, away)
			}
			var report *work.Report
			err := shares.run(ctx, share, func() (err error) {
				report, err = l.turn(ctx, phase, item, do)
				return err
			})
			return report, err
		})
		switch report, _ := result.(*work.Report); {
		case err != nil || report == nil:
		case m.Handed():
			err = bus.Answer(l.bus, m, report)
		default: // what was done is reported even by a service that is shutting down
			_, err = bus.Publish(context.WithoutCancel(ctx), l.bus, bus.ReportSubject(item.Job), report)
		}
		return err
	})
}

func (l *Log) turn(ctx context.Context, phase events.Phase, item work.Item, do func(context.Context, job.Job) (*work.Report, error)) (*work.Report, error) {
	head, err := l.Load(ctx, item.Job)
	if err != nil || head.Phase != phase || head.Turn != item.Turn {
		return nil, err
	}
	end := telemetry.Span(worker[phase], string(phase), item.Job)
	report, err := do(ctx, head.Job)
	end(err)
	if report != nil {
		report.Turn = item.Turn
	}
	return report, err
}
