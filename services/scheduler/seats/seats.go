// Package seats holds a tenant to its limit on running jobs, whichever scheduler assigns them.
//
// A scheduler takes a seat before it logs an assignment, and leaves it only after the log shows that the job
// has none. So there are never more assignments than seats, and a crash can only leave a seat too many.
package seats

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/events"
)

// Seat is one job's part of its tenant's limit.
type Seat struct {
	// Revision is the job's just before the assignment. Once the log is past it with no assignment, no claim
	// can use the seat.
	Revision int       `json:"revision"`
	Since    time.Time `json:"since"`
}

// Table holds a tenant's seats, by the id of the job.
type Table map[string]Seat

func subject(tenant string) string { return "triplane.setting.seats." + tenant }

// Taken returns a tenant's seats.
func Taken(ctx context.Context, b *bus.Bus, tenant string) (Table, error) {
	table, _, err := read(ctx, b, tenant)
	return table, err
}

// Left says how many more of a tenant's jobs may start.
func Left(ctx context.Context, b *bus.Bus, c *config.Config, tenant string) (int, error) {
	limit := c.Tenants[tenant].Limits.RunningJobs
	if limit == 0 {
		return math.MaxInt, nil
	}
	table, err := Taken(ctx, b, tenant)
	if err != nil {
		return 0, err
	}
	return max(limit-len(table), 0), nil
}

// Take gives a job a seat at a revision, and reports false if there is none left.
func Take(ctx context.Context, b *bus.Bus, job events.Ref, revision, limit int) (seated bool, err error) {
	err = change(ctx, b, job.Tenant, func(table Table) bool {
		if seated = table[job.ID].Revision >= revision; seated {
			return false
		}
		table[job.ID] = Seat{Revision: revision, Since: time.Now()}
		seated = len(table) <= limit
		return seated
	})
	return seated && err == nil, err
}

// Leave frees a job's seat, unless that was taken at a later revision than this.
func Leave(ctx context.Context, b *bus.Bus, job events.Ref, revision int) error {
	return change(ctx, b, job.Tenant, func(table Table) bool {
		seat, has := table[job.ID]
		delete(table, job.ID)
		return has && seat.Revision <= revision
	})
}

// change stores what edit makes of the table, if it returns true.
func change(ctx context.Context, b *bus.Bus, tenant string, edit func(Table) bool) error {
	for {
		table, sequence, err := read(ctx, b, tenant)
		if err != nil || !edit(table) {
			return err
		}
		if _, err = bus.Publish(ctx, b, subject(tenant), table, bus.After(sequence)); !errors.Is(err, bus.ErrConflict) {
			return err
		}
	}
}

func read(ctx context.Context, b *bus.Bus, tenant string) (Table, uint64, error) {
	msg, err := b.Last(ctx, bus.Settings, subject(tenant))
	if msg == nil {
		return Table{}, 0, err
	}
	table, err := events.Decode[Table](msg.Data)
	return table, msg.Sequence, err
}
