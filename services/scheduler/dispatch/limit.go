package dispatch

import (
	"context"
	"math"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
	"github.com/triplane-run/triplane/services/scheduler/seats"
)

const (
	auditEvery = 3 * time.Second
	// claimPatience is how long a seat may be held for an assignment that is not in the log.
	claimPatience = 5 * time.Second
)

// seatsLeft says how many more of a tenant's jobs may start, and which have.
func (d *Dispatcher) seatsLeft(ctx context.Context, tenant string) (int, seats.Table, error) {
	limit := d.config.Tenants[tenant].Limits.RunningJobs
	if limit == 0 {
		return math.MaxInt, nil, nil
	}
	table, err := seats.Taken(ctx, d.bus, tenant)
	if err != nil {
		return 0, nil, err
	}
	return max(limit-len(table), 0), table, nil
}

// auditedSeats is seatsLeft, but while a tenant is held up it now and then frees the seats that a crash left taken.
func (d *Dispatcher) auditedSeats(ctx context.Context, tenant string) (int, error) {
	left, table, err := d.seatsLeft(ctx, tenant)
	if err != nil || left > 0 || time.Since(d.audited[tenant]) < auditEvery {
		return left, err
	}
	d.audited[tenant] = time.Now()
	for id, seat := range table {
		d.complain(ctx, d.audit(ctx, events.Ref{Tenant: tenant, ID: id}, seat), "could not check a running job")
	}
	left, _, err = d.seatsLeft(ctx, tenant)
	return left, err
}

func (d *Dispatcher) audit(ctx context.Context, ref events.Ref, seat seats.Seat) error {
	j, err := d.jobs.Load(ctx, ref)
	if err == nil && j.Revision() == seat.Revision && time.Since(seat.Since) > claimPatience {
		j, err = d.jobs.Survey(ctx, ref, machine.Survey{Turn: j.Turn, Abandoned: seat.Revision})
	}
	if err != nil || j.Assignment != nil || j.Revision() == seat.Revision {
		return err
	}
	return seats.Leave(ctx, d.bus, ref, seat.Revision)
}
