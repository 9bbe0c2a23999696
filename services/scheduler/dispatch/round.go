package dispatch

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/placement"
)

// plan is what one round works from.
type plan struct {
	fleet placement.Fleet
	// lines has the lanes whose first job could start.
	lines map[*placement.Line]*cursor
	// free is by executor, and seats by tenant.
	free, seats map[string]int
	turns       placement.Turns
}

type cursor struct {
	lane   fleet.Lane
	ticket *fleet.Ticket
	// misfits counts the jobs passed over because no free executor of the lane suits them.
	misfits int
}

// maxMisfits keeps one lane from making a round long. The next round goes on where that one stopped.
const maxMisfits = 32

type offer struct {
	ticket   fleet.Ticket
	executor placement.Executor
	reply    fleet.Reply
}

// round offers a job for each free slot that one can use, and waits for the replies.
func (d *Dispatcher) round(ctx context.Context) error {
	p, err := d.plan(ctx)
	if p == nil {
		return err
	}
	offers, err := d.makeOffers(ctx, p)
	for _, o := range offers {
		if o.reply.Taken {
			d.turns.Serve(o.executor.Pool, o.ticket.Job.Tenant)
		}
		// A claim that was refused might be again, so that alone is no reason to hurry.
		if o.reply.Taken || !o.reply.Claimed {
			d.Kick()
		}
	}
	return err
}

// plan returns nil if no job waits.
func (d *Dispatcher) plan(ctx context.Context) (*plan, error) {
	lanes, err := fleet.Lanes(ctx, d.bus)
	maps.DeleteFunc(d.firsts, func(lane fleet.Lane, _ *fleet.Ticket) bool { return lanes[lane] == 0 })
	if len(lanes) == 0 {
		return nil, err
	}
	f, err := d.Fleet(ctx)
	if err != nil {
		return nil, err
	}
	p := &plan{fleet: f, lines: map[*placement.Line]*cursor{}, free: d.free(), seats: map[string]int{}, turns: d.turns.Clone()}
	backlog := map[string]int{}
	for lane, length := range lanes {
		backlog[lane.Tenant()] += length
	}
	for lane := range lanes {
		if err := d.lineUp(ctx, p, lane, backlog[lane.Tenant()]); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// lineUp adds a lane to the plan, if there is a slot and a seat for its first job.
func (d *Dispatcher) lineUp(ctx context.Context, p *plan, lane fleet.Lane, backlog int) (err error) {
	// If another scheduler has taken the ticket that is remembered, that shows once the lane is chosen.
	if d.firsts[lane] == nil {
		if d.firsts[lane], err = lane.Next(ctx, d.bus, 0); d.firsts[lane] == nil {
			return err
		}
	}
	first, tenant := d.firsts[lane], lane.Tenant()
	needs, err := first.LaneNeeds(ctx, d.bus, p.fleet)
	if err != nil {
		return err
	}
	executors := d.withRoom(p.fleet.Route(needs).Executors)
	if !slices.ContainsFunc(executors, func(e placement.Executor) bool { return p.free[e.Name] > 0 }) {
		return nil
	}
	if _, counted := p.seats[tenant]; !counted {
		// One tenant's trouble is not to hold up the others.
		p.seats[tenant], err = d.seatsLeft(ctx, tenant)
		d.complain(ctx, err, "could not count the running jobs of "+tenant)
	}
	if p.seats[tenant] > 0 {
		p.lines[&placement.Line{Tenant: tenant, Backlog: backlog, First: first.Number, Executors: executors}] = &cursor{lane: lane, ticket: first}
	}
	return nil
}

// makeOffers returns the offers in the order that they were made.
func (d *Dispatcher) makeOffers(ctx context.Context, p *plan) (offers []*offer, err error) {
	var replies sync.WaitGroup
	defer replies.Wait()
	for err == nil {
		line, executor := p.turns.Next(slices.Collect(maps.Keys(p.lines)), p.free)
		if line == nil {
			break
		}
		ticket := *p.lines[line].ticket
		switch j, err := d.jobs.Load(ctx, ticket.Job); {
		case err != nil:
			d.complain(ctx, err, "passed over a queued job")
		case waits(j, ticket.Turn):
			executor, found := p.among(d.suitable(p.fleet, j), executor)
			if !found {
				p.lines[line].misfits++
				break
			}
			p.turns.Serve(executor.Pool, line.Tenant)
			p.free[executor.Name]--
			p.seats[line.Tenant]--
			d.reserve(executor)
			o := &offer{ticket: ticket, executor: executor}
			offers = append(offers, o)
			replies.Go(func() { o.reply = d.offer(ctx, j, executor) })
		default:
			d.complain(ctx, ticket.Discard(ctx, d.bus), "could not discard a stale ticket")
		}
		err = d.moveUp(ctx, p, line)
	}
	return offers, err
}

// among returns the executor whose turn it is if that is one of those that suit a job, or else another of them. A job may
// differ from its lane in its writable paths, in its amounts, and in whether it has failed over.
func (p *plan) among(executors []placement.Executor, next placement.Executor) (placement.Executor, bool) {
	if i := slices.IndexFunc(executors, func(e placement.Executor) bool { return e.Name == next.Name }); i >= 0 {
		return executors[i], true
	}
	return choose(executors, p.free)
}

// moveUp passes a line's first ticket, for this round. The next reads the lane afresh, and so finds the ticket
// again if no executor took its job.
func (d *Dispatcher) moveUp(ctx context.Context, p *plan, line *placement.Line) (err error) {
	c := p.lines[line]
	delete(d.firsts, c.lane)
	if c.ticket, err = c.lane.Next(ctx, d.bus, c.ticket.Number); c.ticket != nil {
		line.First = c.ticket.Number
		if c.misfits == maxMisfits {
			d.firsts[c.lane] = c.ticket
			d.Kick()
		}
	}
	maps.DeleteFunc(p.lines, func(l *placement.Line, c *cursor) bool {
		return c.ticket == nil || c.misfits == maxMisfits || p.seats[l.Tenant] == 0
	})
	return err
}
