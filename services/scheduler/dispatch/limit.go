package dispatch

import (
	"context"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
	"github.com/triplane-run/triplane/services/scheduler/seats"
)

const (
	// A tenant's audits are auditEvery apart, or auditRest times as long as the last took if that is more.
	auditEvery = 3 * time.Second
	auditRest  = 10
	// claimPatience is how long a seat may be held for an assignment that is not in the log.
	claimPatience = 5 * time.Second
)

// seatsLeft says how many more of a tenant's jobs may start. If none may, it asks for an audit.
func (d *Dispatcher) seatsLeft(ctx context.Context, tenant string) (int, error) {
	left, err := seats.Left(ctx, d.bus, d.config, tenant)
	if left == 0 && err == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.full[tenant] = true
	}
	return left, err
}

// audits frees the seats that a crash left taken, for tenants that are held up. It costs a read a seat, so
// no round waits for it.
func (d *Dispatcher) audits(ctx context.Context) {
	due := map[string]time.Time{}
	for bus.Pause(ctx, heartbeat) {
		d.mu.Lock()
		full := d.full
		d.full = map[string]bool{}
		d.mu.Unlock()
		for tenant := range full {
			if began := time.Now(); began.After(due[tenant]) {
				d.complain(ctx, d.auditTenant(ctx, tenant), "could not check the running jobs of "+tenant)
				due[tenant] = time.Now().Add(max(auditEvery, auditRest*time.Since(began)))
				d.Kick()
			}
		}
	}
}

func (d *Dispatcher) auditTenant(ctx context.Context, tenant string) error {
	table, err := seats.Taken(ctx, d.bus, tenant)
	for id, seat := range table {
		d.complain(ctx, d.audit(ctx, events.Ref{Tenant: tenant, ID: id}, seat), "could not check a running job")
	}
	return err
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
