// Package executor runs jobs' code in sandboxes. It does what the scheduler orders and reports what
// happened: it does not read or write job logs, sign, or hold a credential for promotion.
package executor

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/workspace"
)

// Options is what an executor needs.
type Options struct {
	Driver sandbox.Driver
	Config *config.Config
	Stores *stores.Set
	// Dir is this process's alone. The next executor to use it answers for what this one leaves.
	Dir string
	// Own returns Triplane's own listeners, which no job may reach.
	Own func() []netip.AddrPort
	// Slots is how many jobs run at once.
	Slots int
	// Drain is how long running commands get to finish at shutdown, before they are handed back.
	Drain time.Duration
}

// Executor is the executor service.
type Executor struct {
	Options
	bus *bus.Bus
	// host names Dir, and name this process.
	host, name string
	lease      *lease
	bases      *workspace.Cache
	gateway    *gateway.Gateway
	loans      loans

	mu     sync.Mutex
	active map[*assignment]struct{}
}

// New sweeps away what an earlier executor left in Dir, and takes out a lease.
func New(ctx context.Context, b *bus.Bus, o Options) (*Executor, error) {
	host, err := hostName(o.Dir)
	if err != nil {
		return nil, err
	}
	e := &Executor{Options: o, bus: b, host: host, name: host + "-" + events.NewID()[:6], active: map[*assignment]struct{}{}}
	if e.bases, err = workspace.NewCache(filepath.Join(o.Dir, "bases")); err != nil {
		return nil, err
	}
	if e.gateway, err = newGateway(o); err != nil {
		return nil, err
	}
	if err := o.Driver.Sweep(ctx); err != nil {
		// Cleanup asks again for each job concerned, and its receipt tells.
		b.Log.Warn().Err(err).Msg("could not remove all that an earlier executor left")
	}
	e.lease = newLease(b, fleet.Lease{Executor: e.name, Profile: o.Driver.Profile()})
	return e, errors.Join(
		bus.Serve(b, work.StopSubject(e.name), e.stop),
		bus.Serve(b, work.TailSubject(e.name), e.tail),
		bus.Serve(b, work.SweepSubject(host), e.sweep),
		e.lease.renew(ctx),
	)
}

// hostName gives a folder a name that is unique in the fleet and outlives the process.
func hostName(dir string) (string, error) {
	name, err := blob.Folder(dir).Ensure("host", func() ([]byte, error) {
		machine, _ := os.Hostname()
		machine, _, _ = strings.Cut(machine, ".")
		return []byte(machine + "-" + events.NewID()[:6]), nil
	})
	if err != nil {
		return "", fmt.Errorf("name the executor: %w", err)
	}
	return string(name), nil
}

var errShutdown = errors.New("its executor shut down")

// Run takes jobs until ctx ends, and then drains: each job is handed back once its present command has
// finished, or has been stopped for taking longer than Drain.
func (e *Executor) Run(ctx context.Context) error {
	const lastWords = 10 * time.Second // for reports, if the scheduler is there to take them
	s := shift{taking: ctx}
	var stopWorking, stopReporting func()
	s.working, stopWorking = outlast(ctx, e.Drain)
	s.reporting, stopReporting = outlast(s.working, lastWords)

	var renewing sync.WaitGroup
	renewing.Go(func() { e.lease.keep(s.reporting) })
	defer renewing.Wait()
	defer stopReporting()
	defer stopWorking()

	return e.bus.Consume(ctx, bus.WorkQueue(events.PhaseExecute), e.Slots, bus.Decoded(func(_ context.Context, item work.Item) error {
		return e.take(s, item)
	}))
}

// shift is the three moments of a shutdown, in order.
type shift struct{ taking, working, reporting context.Context }

// outlast returns a context that ends a while after parent.
func outlast(parent context.Context, by time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	context.AfterFunc(parent, func() {
		bus.Pause(ctx, by)
		cancel(errShutdown)
	})
	return ctx, func() { cancel(errShutdown) }
}

func (e *Executor) take(s shift, item work.Item) error {
	if item.Submission == nil || item.Submission.Job.Contract == nil {
		return bus.Hopeless(errors.New("the work has no contract"))
	}
	term, held := e.lease.term()
	if !held {
		return errLapsed
	}
	a := newAssignment(e, s, term, item)
	defer a.close()
	if !e.enter(a) {
		return nil // offered twice
	}
	defer e.leave(a)
	return a.serve()
}

func (e *Executor) enter(a *assignment) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	for other := range e.active {
		if other.job == a.job && other.turn == a.turn {
			return false
		}
	}
	e.active[a] = struct{}{}
	return true
}

func (e *Executor) leave(a *assignment) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.active, a)
}
