// Package dispatch brings queued jobs and free executors together. It only makes offers: an executor must
// still claim a job, and the core judges the claim. So any number of dispatchers may run, and the worst that
// one does with stale knowledge is to waste an offer.
package dispatch

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
	"github.com/triplane-run/triplane/services/scheduler/seats"
)

const (
	// arrivals is how many new jobs are handled at once.
	arrivals = 16
	// heartbeat is how often the queue is looked at unasked, in case news was lost.
	heartbeat = time.Second
)

// Jobs is the dispatcher's way to job logs.
type Jobs interface {
	Load(context.Context, events.Ref) (job.Job, error)
	// Survey puts a survey to the core, and returns the job after it.
	Survey(context.Context, events.Ref, machine.Survey) (job.Job, error)
}

// Dispatcher is one scheduler's. It remembers something of each lane, tenant and executor, and nothing of a job.
type Dispatcher struct {
	*roster
	jobs  Jobs
	kicks chan struct{}

	mu sync.Mutex
	// coming is closed when the next round to begin is over.
	coming chan struct{}
	// full has the tenants that a round has found at their limit, until the audits take note.
	full map[string]bool

	// These belong to the rounds, which run one at a time.
	turns placement.Turns
	// firsts has the ticket at which the next round begins each lane.
	firsts map[fleet.Lane]*fleet.Ticket
}

// New returns a dispatcher that has yet to Run.
func New(b *bus.Bus, c *config.Config, jobs Jobs) *Dispatcher {
	return &Dispatcher{
		roster: newRoster(b, c), jobs: jobs, kicks: make(chan struct{}, 1), coming: make(chan struct{}),
		firsts: map[fleet.Lane]*fleet.Ticket{}, full: map[string]bool{},
	}
}

// Run dispatches until ctx ends.
func (d *Dispatcher) Run(ctx context.Context) error {
	// Every scheduler must know of a free slot, but only one need hurry to fill it.
	if err := bus.Listen(ctx, d.bus, fleet.NewsSubject, "", d.hear); err != nil {
		return err
	}
	if err := bus.Listen(ctx, d.bus, fleet.NewsSubject, "scheduler", func(news fleet.News) { d.hear(news); d.Kick() }); err != nil {
		return err
	}
	d.Kick() // for jobs that were queued when the last scheduler stopped
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { d.rounds(ctx); return nil })
	group.Go(func() error { d.audits(ctx); return nil })
	group.Go(func() error { d.explain(ctx); return nil })
	group.Go(func() error {
		return d.bus.Consume(ctx, bus.WorkQueue(events.PhaseExecute), arrivals, bus.Decoded(d.arrive))
	})
	return group.Wait()
}

// Kick asks for a round.
func (d *Dispatcher) Kick() {
	select {
	case d.kicks <- struct{}{}:
	default:
	}
}

func (d *Dispatcher) rounds(ctx context.Context) {
	for {
		select {
		case <-d.kicks:
		case <-time.After(heartbeat):
		case <-ctx.Done():
			return
		}
		d.mu.Lock()
		over := d.coming
		d.coming = make(chan struct{})
		d.mu.Unlock()
		d.complain(ctx, d.round(ctx), "could not dispatch")
		close(over)
	}
}

func (d *Dispatcher) awaitRound(ctx context.Context) {
	d.mu.Lock()
	over := d.coming
	d.mu.Unlock()
	d.Kick()
	select {
	case <-over:
	case <-ctx.Done():
	}
}

func (d *Dispatcher) complain(ctx context.Context, err error, what string) {
	if err != nil && ctx.Err() == nil {
		d.bus.Log.Warn().Err(err).Msg(what)
	}
}

func waits(j job.Job, turn int) bool { return j.Queued() && j.Turn == turn }

// arrive starts a job at once if none is waiting and an executor is free. Otherwise it gives it a ticket.
func (d *Dispatcher) arrive(ctx context.Context, item work.Item) error {
	j, err := d.jobs.Load(ctx, item.Job)
	if err != nil || !waits(j, item.Turn) || j.Place != nil {
		return err
	}
	ticket := fleet.Ticket{Job: j.Ref, Turn: j.Turn, Needs: placement.NeedsOf(j.Submission)}
	if started, err := d.startAtOnce(ctx, j); started || err != nil {
		return err
	}
	if ticket.Number, err = fleet.Enqueue(ctx, d.bus, ticket); err != nil {
		return err
	}
	// Those before it may be waiting for something else, and then its log need not say that it waited.
	d.awaitRound(ctx)
	j, err = d.jobs.Survey(ctx, j.Ref, machine.Survey{Turn: ticket.Turn, Ticket: ticket.Number})
	if err != nil || j.Place != nil && j.Place.Ticket == ticket.Number {
		return err
	}
	return ticket.Discard(ctx, d.bus)
}

func (d *Dispatcher) startAtOnce(ctx context.Context, j job.Job) (bool, error) {
	if empty, err := fleet.Empty(ctx, d.bus); !empty || err != nil {
		return false, err
	}
	if left, err := seats.Left(ctx, d.bus, d.config, j.Tenant); left == 0 || err != nil {
		return false, err
	}
	f, err := d.Fleet(ctx)
	if err != nil {
		return false, err
	}
	executor, found := choose(d.suitable(f, j), d.free())
	if !found {
		return false, nil
	}
	d.reserve(executor)
	return d.offer(ctx, j, executor).Taken, nil
}

func (d *Dispatcher) suitable(f placement.Fleet, j job.Job) []placement.Executor {
	return d.withRoom(f.Route(placement.NeedsOf(j.Submission).After(j.Failover)).Executors)
}

// choose finds an executor for one job, with no regard to turns.
func choose(executors []placement.Executor, free map[string]int) (placement.Executor, bool) {
	line, executor := new(placement.Turns).Next([]*placement.Line{{Executors: executors}}, free)
	return executor, line != nil
}

// offerPatience covers the executor's claim, and the verdict on it. One that comes later still counts.
const offerPatience = 3 * time.Second

func (d *Dispatcher) offer(ctx context.Context, j job.Job, to placement.Executor) fleet.Reply {
	ctx, cancel := d.bus.Within(ctx, offerPatience)
	defer cancel()
	item := work.Item{Job: j.Ref, Phase: j.Phase, Turn: j.Turn, Submission: j.Submission, Driver: to.Drivers[0].Driver}
	reply, err := bus.Call[fleet.Reply](ctx, d.bus, fleet.OfferSubject(to.Name), item)
	if err != nil {
		d.bus.Log.Debug().Err(err).Str("job", j.ID).Str("executor", to.Name).Msg("no reply to an offer")
		d.shun(to.Name)
		return fleet.Reply{}
	}
	d.hear(fleet.News{Executor: to.Name, Room: reply.Room})
	return reply
}
