package dispatch

import (
	"context"
	"maps"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

// outlook is what all the jobs of a lane were last told.
type outlook struct {
	needs     placement.Needs
	hindrance string
	failover  events.Failover
}

// explain surveys a lane's jobs when executors come or go in a way that changes its route. Their own timers
// would too, but those of a job that has waited long are far apart.
func (d *Dispatcher) explain(ctx context.Context) {
	told := map[fleet.Lane]*outlook{}
	for bus.Pause(ctx, heartbeat) {
		lanes, err := fleet.Lanes(ctx, d.bus)
		if err != nil {
			continue // the rounds say so
		}
		maps.DeleteFunc(told, func(lane fleet.Lane, _ *outlook) bool { return lanes[lane] == 0 })
		for lane := range lanes {
			told[lane], err = d.explainLane(ctx, lane, told[lane])
			d.complain(ctx, err, "could not tell queued jobs why they wait")
		}
	}
}

func (d *Dispatcher) explainLane(ctx context.Context, lane fleet.Lane, told *outlook) (*outlook, error) {
	f, err := d.Fleet(ctx)
	if err != nil {
		return told, err
	}
	if told != nil {
		if now := outlookOf(f, told.needs); now.hindrance == told.hindrance && now.failover == told.failover {
			return told, nil
		}
	}
	told = nil
	for after := uint64(0); ; {
		ticket, err := lane.Next(ctx, d.bus, after)
		if ticket == nil {
			if err != nil {
				return nil, err
			}
			return told, nil
		}
		d.complain(ctx, d.explainJob(ctx, *ticket), "could not tell a queued job why it waits")
		told, after = outlookOf(f, ticket.Needs), ticket.Number
	}
}

func outlookOf(f placement.Fleet, needs placement.Needs) *outlook {
	route := f.Route(needs)
	o := &outlook{needs: needs, hindrance: route.Message}
	if route.Failover != nil {
		o.failover = *route.Failover
	}
	return o
}

func (d *Dispatcher) explainJob(ctx context.Context, ticket fleet.Ticket) error {
	j, err := d.jobs.Survey(ctx, ticket.Job, machine.Survey{Turn: ticket.Turn})
	if err != nil || waits(j, ticket.Turn) {
		return err
	}
	return ticket.Discard(ctx, d.bus)
}
