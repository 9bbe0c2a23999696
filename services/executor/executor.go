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
	"github.com/triplane-run/triplane/services/executor/images"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/workspace"
)

// Options is what an executor needs.
type Options struct {
	// Drivers has the weakest class first. Absent says why it has no others.
	Drivers []sandbox.Driver
	Absent  []events.AbsentDriver
	// Images is the one cache that all the drivers use. It is nil if they are remote.
	Images *images.Cache
	// Pool is one of the config's.
	Pool   string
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
	shift      shift
	lease      *lease
	bases      *workspace.Cache
	gateway    *gateway.Gateway
	loans      loans

	mu     sync.Mutex
	active map[*assignment]struct{}
	// busy counts the slots in use, by driver, and serial the times that the executor has said how many are.
	busy    map[string]int
	serial  uint64
	serving sync.WaitGroup
}

// New sweeps away what an earlier executor left in Dir, and takes out a lease. From then on it may be offered jobs.
func New(ctx context.Context, b *bus.Bus, o Options) (*Executor, error) {
	host, err := hostName(o.Dir)
	if err != nil {
		return nil, err
	}
	e := &Executor{Options: o, bus: b, host: host, name: host + "-" + o.Stores.Mark(), active: map[*assignment]struct{}{}, busy: map[string]int{}}
	if e.bases, err = workspace.NewCache(filepath.Join(o.Dir, "bases")); err != nil {
		return nil, err
	}
	if e.gateway, err = newGateway(o); err != nil {
		return nil, err
	}
	if err := e.sweepDrivers(ctx); err != nil {
		// Cleanup asks again for each job concerned, and its receipt tells.
		b.Log.Warn().Err(err).Msg("could not remove all that an earlier executor left")
	}
	e.shift, e.lease = newShift(o.Drain), &lease{bus: b, announce: e.announcement}
	return e, errors.Join(
		bus.Serve(b, fleet.OfferSubject(e.name), e.consider),
		bus.Serve(b, work.HandBackSubject(e.name), e.handBack),
		bus.Serve(b, work.StopSubject(e.name), e.stop),
		bus.Serve(b, work.TailSubject(e.name), e.tail),
		bus.Serve(b, work.ImagesSubject(e.name), e.manageImages),
		bus.Serve(b, work.SweepSubject(host), e.sweep),
		e.serveOpen(),
		e.lease.take(ctx),
	)
}

func (e *Executor) announcement() fleet.Lease {
	pool := e.Config.AllPools()[e.Pool]
	return fleet.Lease{
		Executor: e.name, Host: e.host, Pool: e.Pool, Region: pool.Region, Tags: pool.Tags, Drivers: e.profiles(), Absent: e.Absent,
		Clustered: e.bus.Clustered(), Slots: e.Slots, Room: e.room(), Jobs: new(e.held()), Leaving: e.shift.taking.Err() != nil,
	}
}

// held lists the jobs that the lease is for. It is never nil, which would not be sent as a list.
func (e *Executor) held() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	ids := make([]string, 0, len(e.active))
	for a := range e.active {
		ids = append(ids, a.job.ID)
	}
	return ids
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

// Run takes jobs until ctx ends, and then drains: each job is handed back once its present command has
// finished, or has been stopped for taking longer than Drain.
func (e *Executor) Run(ctx context.Context) error {
	var renewing sync.WaitGroup
	renewing.Go(func() { e.lease.keep(e.shift.reporting) })
	defer renewing.Wait()
	defer e.shift.end()

	<-ctx.Done()
	e.mu.Lock()
	e.shift.leave()
	e.mu.Unlock()
	e.serving.Wait()
	return nil
}

// Ready says why the executor can take no job, if that is so for want of its lease.
func (e *Executor) Ready() error {
	if _, held := e.lease.term(); !held {
		return errLapsed
	}
	return nil
}
